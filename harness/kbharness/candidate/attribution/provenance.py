"""Follows values through one call, to see whether the output depends on the candidate's own code.

Every torch operator passes through here, and the language reports when own code runs. Memory
that changes during own code holds own work, unless it is blank or a copy of something already
known. Own work spreads through the operators that read it. See "Own work" in docs/timing.md.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch

from kbharness.candidate.attribution.fingerprint import Fingerprint
from kbharness.candidate.attribution.untraced import live_tensors
from kbharness.candidate.attribution.watch import (
    BOOKKEEPING,
    LIBRARY_NAMESPACES,
    NOT_WORK,
    SHAPED_LIKE,
    UNINITIALISED,
    Watch,
    dense,
    moves_a_result,
    read_by,
)
from kbharness.common.nested import leaves
from kbharness.compat import dispatch
from kbharness.compat.operators import READ_SCALAR
from kbharness.platforms import Device

OUTSIDE_TORCH = "(a library outside torch)"
# All memory is checked around this many launches, to separate a library's writes from own ones.
_SCANNED_LAUNCHES = 16
_REMEMBERED_RESULTS = 64


@dataclass
class _Memory:
    """What is known of one storage: its last content, and whether own kernels produced that."""

    dtype: torch.dtype
    content: Fingerprint | None
    own: bool
    # How much own code had run when the content was taken.
    epoch: int
    given: bool = False


class Provenance(Watch):
    """Watches a call by checking, around each launch and operator, which memory has changed."""

    def __init__(
        self,
        device: Device,
        given: Iterable[torch.Tensor],
        constants: set[float] | None,
        ablate: bool,
    ) -> None:
        super().__init__(device, constants, ablate)
        self._older = WeakSet(tensor.untyped_storage() for tensor in dense(live_tensors()))
        self._memory: WeakKeyDictionary[torch.UntypedStorage, _Memory] = WeakKeyDictionary()
        self._results: dict[int, deque[Fingerprint]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED_RESULTS)
        )
        self._lock = threading.RLock()
        self._epoch = self._depth = 0
        self._has_worked = self._library_fed_host = False
        for tensor in dense(list(given)):
            content = self._content(tensor.untyped_storage(), tensor.dtype)
            self._memory[tensor.untyped_storage()] = _Memory(tensor.dtype, content, False, 0, True)
            self._given[content.count].append(content)
        self._mark = perf_counter()

    def enter_own(self) -> None:
        with self._bookkeeping():
            if self.launches < _SCANNED_LAUNCHES:
                self._adopt_strays()
                self._scan()
            self.launches += 1
            self._epoch += 1
            self._depth += 1

    def exit_own(self) -> None:
        with self._bookkeeping():
            # A launch that changes nothing we can see may have worked in memory of its own.
            if self.launches > _SCANNED_LAUNCHES or not self._scan():
                self._has_worked = True
            self._depth -= 1

    def is_own_work(self, output: Any) -> bool:
        with self._bookkeeping():
            numbers = [leaf for _, leaf in leaves(output) if isinstance(leaf, int | float)]
            if numbers and self._has_worked and not self._library_fed_host:
                self.guessed = True
                return True
            return any(
                self._holds_own_work(tensor) and not self._rearranges_a_result(tensor)
                for tensor in dense(output)
            )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        if func.namespace not in LIBRARY_NAMESPACES:
            return self._custom_operator(func, args, kwargs)
        if (func.is_view and name != "lift_fresh") or name in BOOKKEEPING:
            return func(*args, **kwargs)
        with self._bookkeeping():
            own = self._reads_own_work(name, args, kwargs)
            self._charge("harness")
            result = func(*args, **kwargs)
            if name in UNINITIALISED:
                _poison(result)
            elif name not in NOT_WORK | SHAPED_LIKE:
                self.operators.add(f"{func.namespace}.{name}")
                self._charge("library")
            if name == READ_SCALAR:
                self._library_fed_host = not own
            for tensor in dense([result, dispatch.written_arguments(func, args, kwargs)]):
                self._note_result(tensor, own)
            # Own code that called this operator goes on running after it.
            self._epoch += self._depth
        return result

    def _custom_operator(self, func: Any, args: Any, kwargs: Any) -> Any:
        """One that the candidate registered: run its body where we can see what it calls."""
        with self:
            return dispatch.call_device_kernel(func, self._device.torch_device.type, args, kwargs)

    def _reads_own_work(self, name: str, args: Any, kwargs: Any) -> bool:
        if name in UNINITIALISED or name == "lift_fresh":
            return name == "lift_fresh" and self._holds_own_work(args[0])
        computed, read = self._note_numbers(args, kwargs), read_by(name, args, kwargs)
        # A copy into a part of some memory leaves the rest as it was.
        if name == "copy_" and args[0].nbytes < args[0].untyped_storage().nbytes():
            read.append(args[0])
        if any([self._holds_own_work(tensor) for tensor in dense(read)]):  # noqa: C419
            return True
        # A scalar that depends on the inputs and is not torch's may come from an own kernel.
        if computed and self.launches and not self._library_fed_host:
            self.guessed = True
            return True
        return False

    def _note_result(self, tensor: torch.Tensor, own: bool) -> None:
        storage = tensor.untyped_storage()
        count = storage.nbytes() // tensor.element_size()
        content = None
        if not own or count in self._results or count in self._given:
            content = self._content(storage, tensor.dtype)
            own = own and not self._is_known(content)
        if content and not own:
            self._results[content.count].append(content)
        self._memory[storage] = _Memory(tensor.dtype, content, own, self._epoch)

    def _holds_own_work(self, tensor: torch.Tensor) -> bool:
        storage = tensor.untyped_storage()
        if storage not in self._memory:
            # Not made by an operator in this call: an older buffer, or memory from outside torch.
            self._memory[storage] = _Memory(tensor.dtype, None, False, self._epoch)
        self._refresh(storage, self._memory[storage])
        return self._memory[storage].own

    def _refresh(self, storage: torch.UntypedStorage, memory: _Memory) -> bool:
        """Account for any change in some memory. Returns whether there was one."""
        if memory.own or (memory.given and memory.epoch == self._epoch):
            return False
        before, memory.content = memory.content, self._content(storage, memory.dtype)
        by_own_code = before is not None and memory.epoch != self._epoch
        memory.epoch = self._epoch
        if before and memory.content.equals(before):
            return False
        if memory.content.is_blank or self._is_known(memory.content):
            return True
        if by_own_code:
            memory.own = self._has_worked = True
        else:
            # We cannot see what a library outside torch read, so assume it was all there is.
            memory.own = self._has_worked or (before is None and self._depth > 0)
            self.guessed |= memory.own
            if before:
                self.operators.add(OUTSIDE_TORCH)
            if not memory.own:
                self._results[memory.content.count].append(memory.content)
        return True

    def _adopt_strays(self) -> None:
        """Tensors that untraced code made during this call count as a library's results."""
        for tensor in dense(live_tensors()):
            if (storage := tensor.untyped_storage()) not in self._older:
                self._memory.setdefault(storage, _Memory(tensor.dtype, None, False, self._epoch))

    def _scan(self) -> bool:
        live = [item for item in self._memory.items() if not item[1].given]
        return any([self._refresh(storage, memory) for storage, memory in live])  # noqa: C419

    def _is_known(self, content: Fingerprint) -> bool:
        known = (*self._results.get(content.count, ()), *self._given.get(content.count, ()))
        return any(map(content.copies, known))

    def _rearranges_a_result(self, tensor: torch.Tensor) -> bool:
        content = Fingerprint.of(tensor, self._device.chunk)
        results, given = (known.get(content.count, ()) for known in (self._results, self._given))
        return moves_a_result(content, tensor.is_floating_point(), results, given)

    def _content(self, storage: torch.UntypedStorage, dtype: torch.dtype) -> Fingerprint:
        flat = torch.empty(0, dtype=dtype, device=storage.device).set_(storage)
        return Fingerprint.of(flat, self._device.chunk)

    @contextmanager
    def _bookkeeping(self) -> Iterator[None]:
        with self._lock, dispatch.operator_modes_off(), dispatch.function_overrides_off():
            if not self._depth:
                # Time in Python between operators is not counted. Unfinished device work is.
                self._mark = perf_counter()
            self._charge("own" if self._depth else "library")
            try:
                yield
            finally:
                self._charge("harness")

    def _charge(self, account: str) -> None:
        self._device.synchronize()
        now = perf_counter()
        self.seconds[account] += now - self._mark
        self._mark = now


def _poison(tensor: torch.Tensor) -> None:
    """Uninitialised memory often still holds the last call's answer, or a lucky zero."""
    if tensor.layout is torch.strided and not tensor.is_meta:
        memory = torch.empty(0, dtype=torch.uint8, device=tensor.device)
        memory.set_(tensor.untyped_storage()).fill_(1 if tensor.dtype is torch.bool else 0xFF)
