"""Follows values through one call, to see whether the output depends on the candidate's own code.

Every torch operator passes through here, and the device's trace or the language reports when own
code runs. Memory that changes during own code holds own work, unless it is blank or a copy of
something already known. Own work spreads through the operators that read it. Memory is read only
where own code could have changed it. See "Own work" in docs/timing.md.
"""

import itertools
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch

from kbharness.candidate.attribution import watch
from kbharness.candidate.attribution.fingerprint import Fingerprint, sample_of
from kbharness.candidate.attribution.untraced import live_tensors
from kbharness.candidate.attribution.watch import Subject, Watch, dense
from kbharness.common.nested import leaves
from kbharness.compat import dispatch
from kbharness.compat.operators import READ_SCALAR

OUTSIDE_TORCH = "(a library outside torch)"
# Once a kernel has been seen to work, memory is read this many more times. What own kernels write
# after that is guessed, and the judge confirms the guess by ablating them.
_READS_AFTER_WORK, _READS_WITHOUT_ABLATION = 24, 1000
# A kernel that has only copied in this many launches is checked ever more rarely.
_EARLY_LAUNCHES = 8
_REMEMBERED_RESULTS = 64
# A change to less than this share of a computed tensor may be no more than different rounding.
_SPARSE = 0.25


@dataclass
class _Memory:
    """What is known of one storage: its last content, and whether own kernels produced that."""

    dtype: torch.dtype
    # How much own code had run when it was last accounted for.
    epoch: int
    # None if it has not been read since an operator wrote it.
    content: Fingerprint | None = None
    own: bool = False
    # Whether it is an input or a weight, and whether it was made for something to write into.
    given: bool = False
    is_buffer: bool = False


class Provenance(Watch):
    """Watches a call by checking, around launches and operators, which memory has changed."""

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._older = WeakSet(tensor.untyped_storage() for tensor in dense(live_tensors()))
        self._memory: WeakKeyDictionary[torch.UntypedStorage, _Memory] = WeakKeyDictionary()
        # Those that no own kernel is known to have written, by whether they are buffers.
        self._unclaimed = {kind: WeakSet[torch.UntypedStorage]() for kind in (True, False)}
        self._results: dict[int, deque[Fingerprint]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED_RESULTS)
        )
        self._last_result: torch.Tensor | None = None
        self._lock = threading.RLock()
        self._epoch = 0
        self._reads_left = _READS_AFTER_WORK if subject.can_ablate else _READS_WITHOUT_ABLATION
        self._launches = Counter[str]()
        # For each launch under way: its kernel, and whether memory is checked around it.
        self._running: list[tuple[str, bool]] = []
        # Whether own code was seen to work, and whether it may have, in memory that we cannot see.
        self._has_worked = self._may_have_worked = self._library_fed_host = False
        # A model can have hundreds, so each is read only if something of its size needs it.
        self._unread_weights = defaultdict[int, list[torch.Tensor]](list)
        self._weights = WeakSet(tensor.untyped_storage() for tensor in dense(subject.weights))
        for tensor in dense(subject.weights):
            self._unread_weights[tensor.numel()].append(tensor)
        for tensor in dense(subject.writable):
            content = self._content(tensor.untyped_storage(), tensor.dtype)
            self._memory[tensor.untyped_storage()] = _Memory(tensor.dtype, 0, content, given=True)
            self._given[content.count].append(content)

    def enter_own(self, kernel: str = "") -> None:
        with self._lock:
            earlier = self._launches[kernel]
            is_due = earlier < _EARLY_LAUNCHES or earlier.bit_count() == 1 or not kernel
            if is_checked := is_due and self._is_thorough:
                with self._bookkeeping():
                    self._adopt_strays()
                    self._scan()
            self._launches[kernel] += 1
            self._running.append((kernel, is_checked))
            self._epoch += 1
            super().enter_own(kernel)

    def enter_graph(self, operands: Iterable[torch.Tensor]) -> None:
        """A graph's tensors are gone, so look for a library's result where its kernel may read."""
        self.guessed = True
        with self._bookkeeping():
            if not self._has_worked:
                self._remember_as_outputs(operands)
        self.enter_own()

    def exit_own(self) -> None:
        with self._lock:
            super().exit_own()
            if self._running[-1][1]:
                with self._bookkeeping():
                    if not self._scan():
                        self._may_have_worked = True
            elif self._has_worked:
                self._guess_what_was_written()
            self._running.pop()

    def is_own_work(self, output: Any) -> bool:
        with self._bookkeeping():
            self._reads_left = _READS_AFTER_WORK
            if (last := self._last_result) is not None and self.guessed:
                self._read_if_unread(last)
            has_numbers = any(isinstance(leaf, int | float) for _, leaf in leaves(output))
            has_weights = any(part.untyped_storage() in self._weights for part in dense(output))
            if self._may_have_worked and (has_weights or has_numbers > self._library_fed_host):
                self.guessed = True
                return True
            return any(
                self._holds_own_work(tensor) and not self._is_a_librarys(tensor)
                for tensor in dense(output)
            )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        if func.namespace not in watch.LIBRARY_NAMESPACES:
            return self._custom_operator(func, args, kwargs)
        if (func.is_view and name != "lift_fresh") or name in watch.BOOKKEEPING:
            return func(*args, **kwargs)
        with self._bookkeeping():
            own = self._reads_own_work(name, args, kwargs)
            result = self._run(func, args, kwargs)
            if name == READ_SCALAR:
                self._library_fed_host = not own
            # An operator returns what it writes in place, unless it returns nothing.
            written = dispatch.written_arguments(func, args, kwargs) if result is None else result
            for tensor in dense(written):
                self._note_result(tensor, own, name)
            # Own code that called this operator goes on running after it.
            self._epoch += len(self._running)
        return result

    @property
    def _is_thorough(self) -> bool:
        return self._reads_left > 0

    def _reads_own_work(self, name: str, args: Any, kwargs: Any) -> bool:
        if name in watch.UNINITIALISED or name == "lift_fresh":
            return name == "lift_fresh" and self._holds_own_work(args[0])
        computed, read = self._note_numbers(args, kwargs), dense(watch.read_by(name, args, kwargs))
        self._note_pieces(name, read)
        # A write to a part of some memory leaves the rest as it was.
        if name in ("copy_", "zero_") and args[0].nbytes < args[0].untyped_storage().nbytes():
            read += dense(args[0])
        if any(map(self._is_marked, read)) or any(map(self._holds_own_work, read)):
            # The result may be no more than one of the other operands.
            for tensor in read if self._is_thorough else ():
                self._read_if_unread(tensor)
            return True
        # A scalar that depends on the inputs and is not torch's may come from an own kernel.
        if computed and self.launches and not self._library_fed_host:
            self.guessed = True
            return True
        return False

    def _note_result(self, tensor: torch.Tensor, own: bool, operator: str) -> None:
        storage = tensor.untyped_storage()
        is_buffer = operator in watch.BUFFERS
        memory = self._memory[storage] = _Memory(tensor.dtype, self._epoch, is_buffer=is_buffer)
        if own:
            memory.own = not (self._is_thorough and self._holds_a_copy(storage, tensor.dtype))
        elif operator in watch.UNINITIALISED and tensor.is_floating_point():
            memory.content = Fingerprint.of_nans(storage.nbytes() // tensor.itemsize)
        elif self._running or (is_buffer and self._may_have_worked and self._is_thorough):
            # Something may write to it before we next have a chance to look.
            self._read_if_unread(tensor)
        if not memory.own:
            self._unclaimed[is_buffer].add(storage)
        if not (memory.own or is_buffer):
            self._last_result = tensor

    def _is_marked(self, tensor: torch.Tensor) -> bool:
        memory = self._memory.get(tensor.untyped_storage())
        return memory is not None and memory.own

    def _holds_own_work(self, tensor: torch.Tensor) -> bool:
        if (storage := tensor.untyped_storage()) in self._weights:
            return False
        if (memory := self._memory.get(storage)) is None:
            memory = self._adopt(tensor)
        elif memory.content and (self._is_thorough or memory.is_buffer):
            could_have_changed = memory.is_buffer or memory.epoch != self._epoch
            if could_have_changed or (self._may_have_worked and not memory.given):
                self._refresh(storage, memory)
        return memory.own

    def _read_if_unread(self, tensor: torch.Tensor) -> None:
        memory = self._memory.get(storage := tensor.untyped_storage())
        if memory and not memory.content:
            self._refresh(storage, memory)

    def _refresh(self, storage: torch.UntypedStorage, memory: _Memory) -> bool:
        """Account for any change in some memory. Returns whether there was one."""
        if memory.own:
            return False
        before, by_own_code = memory.content, memory.epoch != self._epoch
        flat = _flat(storage, memory.dtype)
        if before and before.is_blank and not by_own_code and before.has_sample(self._sample(flat)):
            return False
        memory.content, memory.epoch = (now := self._fingerprint(flat)), self._epoch
        if not before:
            self._remember(now)
        if not before or now.equals(before):
            return False
        if now.is_blank or self._is_known(now):
            return True
        if by_own_code:
            changed = now.share_changed_from(before)
            self.guessed |= changed < _SPARSE and not before.is_blank
            self.own_values += round(changed * now.count)
            memory.own = self._has_worked = self._may_have_worked = True
        else:
            self.operators.add(OUTSIDE_TORCH)
            self._credit_unseen_writer(memory, now, self._may_have_worked)
        return True

    def _adopt(self, tensor: torch.Tensor) -> _Memory:
        """For memory that no operator of this call made: an older buffer, or not torch's at all."""
        content = self._content(tensor.untyped_storage(), tensor.dtype)
        memory = _Memory(tensor.dtype, self._epoch, content)
        if not (content.is_blank or self._is_known(content)):
            self._credit_unseen_writer(
                memory, content, self._may_have_worked or self._running != []
            )
        self._memory[tensor.untyped_storage()] = memory
        self._unclaimed[False].add(tensor.untyped_storage())
        return memory

    def _credit_unseen_writer(self, memory: _Memory, content: Fingerprint, own: bool) -> None:
        """We cannot see what it read, so assume that it was all there is."""
        if own:
            memory.own = self.guessed = True
            self.own_values += content.count
        else:
            self._remember(content)

    def _adopt_strays(self) -> None:
        """Tensors that untraced code made during this call count as a library's results."""
        for tensor in dense(live_tensors()):
            storage = tensor.untyped_storage()
            if storage not in self._older and storage not in self._memory:
                self._adopt(tensor)

    def _scan(self) -> bool:
        live = [item for item in self._memory.items() if not item[1].given]
        return any([self._refresh(storage, memory) for storage, memory in live])  # noqa: C419

    def _guess_what_was_written(self) -> None:
        self.guessed = True
        # With no buffer to write into, it can only have worked in place.
        for storage, memory in self._take_unclaimed(True) or self._take_unclaimed(False):
            memory.own = True
            self.own_values += storage.nbytes() // memory.dtype.itemsize

    def _take_unclaimed(self, buffers: bool) -> list[tuple[torch.UntypedStorage, _Memory]]:
        live = [(storage, self._memory[storage]) for storage in self._unclaimed[buffers]]
        self._unclaimed[buffers].clear()
        return [item for item in live if item[1].is_buffer == buffers and not item[1].own]

    def _remember(self, content: Fingerprint) -> None:
        self._results[content.count].append(content)

    def _remember_as_outputs(self, operands: Iterable[torch.Tensor]) -> None:
        for operand, (size, dtype) in itertools.product(operands, self._subject.output_types):
            if 0 < size <= len(operand) and operand.data_ptr() % dtype.itemsize == 0:
                self._remember(self._fingerprint(operand[:size].view(dtype)))

    def _known(self, count: int) -> Iterable[Fingerprint]:
        for weight in self._unread_weights.pop(count, [])[:_EARLY_LAUNCHES]:
            self._given[count].append(self._content(weight.untyped_storage(), weight.dtype))
        return (*self._results.get(count, ()), *self._given.get(count, ()))

    def _is_known(self, content: Fingerprint) -> bool:
        return any(map(content.copies, self._known(content.count)))

    def _holds_a_copy(self, storage: torch.UntypedStorage, dtype: torch.dtype) -> bool:
        """A sample rules nearly everything out, without reading the rest."""
        if not (known := self._known(storage.nbytes() // dtype.itemsize)):
            return False
        sample = self._sample(flat := _flat(storage, dtype))
        is_close = any(content.is_near(sample) for content in known)
        return is_close and self._is_known(self._fingerprint(flat))

    def _is_a_librarys(self, output: torch.Tensor) -> bool:
        """Whether it copies or rearranges what a library computed."""
        if not (results := self._results.get(output.numel())):
            return False
        content, given = self._fingerprint(output), self._given.get(output.numel(), ())
        return any(map(content.copies, results)) or watch.moves_a_result(
            content, output.is_floating_point(), results, given
        )

    def _content(self, storage: torch.UntypedStorage, dtype: torch.dtype) -> Fingerprint:
        return self._fingerprint(_flat(storage, dtype))

    def _fingerprint(self, tensor: torch.Tensor) -> Fingerprint:
        self._before_reading()
        return Fingerprint.of(tensor, self._device.chunk)

    def _sample(self, flat: torch.Tensor) -> Any:
        self._before_reading()
        return sample_of(flat)

    def _before_reading(self) -> None:
        self._reads_left -= self._has_worked
        self._device.synchronize()

    def _bookkeeping(self) -> AbstractContextManager[object]:
        """This runs for every operator and every launch, so it enters only what it must."""
        entered = ExitStack()
        entered.enter_context(self._lock)
        entered.enter_context(dispatch.function_overrides_off())
        if dispatch.has_operator_modes():
            entered.enter_context(dispatch.operator_modes_off())
        if self._stopwatch.is_needed:
            entered.enter_context(self._stopwatch.paused())
        return entered


def _flat(storage: torch.UntypedStorage, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)
