"""The lightest way to watch a call, which the two ways of finding own work build on."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch

from kbharness.candidate.attribution.fingerprint import Fingerprint
from kbharness.candidate.attribution.stopwatch import KernelStopwatch
from kbharness.common.nested import flat, tensors
from kbharness.compat import dispatch
from kbharness.compat.dispatch import OperatorMode
from kbharness.compat.operators import PROPAGATE_XLA_DATA, READ_SCALAR, UNSAFE_VIEW
from kbharness.formats.messages.candidate import Split, Watched
from kbharness.platforms import Device

UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
# These take only a shape from their tensor arguments.
SHAPED_LIKE = {
    "zeros_like",
    "ones_like",
    "full_like",
    "new_zeros",
    "new_ones",
    "new_full",
    "zero_",
}
NOT_WORK = {"zeros", "ones", "full", "lift_fresh", READ_SCALAR, "scalar_tensor"}
# What a kernel is likely to be given to write into.
BUFFERS = {*UNINITIALISED, *SHAPED_LIKE, "zeros", "ones", "full", "fill_", "clone", "repeat"}
BOOKKEEPING = {
    "set_",
    "resize_",
    "record_stream",
    "is_pinned",
    UNSAFE_VIEW,
    PROPAGATE_XLA_DATA,
}
LIBRARY_NAMESPACES = ("aten", "prims", "prim", "profiler", "mkldnn", "mkl", "onednn", "inductor")
# An operator that reads this share of a tensor, but not all, may be leaving a token to a kernel.
_MOST = 0.75


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What is known of a call before it is watched."""

    device: Device
    # The inputs and the model's buffers, which own kernels may write, and its fixed weights.
    writable: list[torch.Tensor] = field(default_factory=list)
    weights: list[torch.Tensor] = field(default_factory=list)
    # The bytes and the dtype of each part of the last call's output.
    output_types: list[tuple[int, torch.dtype]] = field(default_factory=list)
    # The numbers that operators got in an earlier call on other inputs.
    constants: set[float] | None = None
    # Whether the answer's launches can be skipped, and whether they are in this call.
    can_ablate: bool = False
    ablate: bool = False


@dataclass
class _Pieces:
    """The parts of one tensor that one operator has read, as their sizes by their offsets."""

    operator: str
    whole: int
    sizes: dict[int, int] = field(default_factory=dict)


class Watch(OperatorMode):
    """Lists a call's operators, counts its launches, and fills new memory with NaN.

    It takes any launch for own work, which is right if nothing else runs.
    """

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.knock_out = subject.ablate
        self.launches = 0
        self.operators: set[str] = set()
        self.numbers: set[float] = set()
        # Whether anything was credited to own code without having been seen to come from it.
        self.guessed = False
        # About how many values own kernels wrote.
        self.own_values = 0
        self._subject = subject
        self._device = subject.device
        self._constants = subject.constants
        self._stopwatch = KernelStopwatch(subject.device)
        # Inputs and weights, by their number of elements.
        self._given: dict[int, list[Fingerprint]] = defaultdict(list)
        self._pieces: list[_Pieces] = []
        self._pieces_of = WeakKeyDictionary[torch.UntypedStorage, dict[str, _Pieces]]()

    def enter_own(self, kernel: str = "") -> None:
        self.launches += 1
        self._stopwatch.enter(kernel or "own kernel", own=True)

    def enter_graph(self, operands: Iterable[torch.Tensor]) -> None:
        self.enter_own()

    def exit_own(self) -> None:
        self._stopwatch.exit()

    def is_own_work(self, output: Any) -> bool:
        return not self.operators

    def report(self, own_work: bool) -> Watched:
        splits = [
            Split(pieces.operator, pieces.whole, list(pieces.sizes.values()))
            for pieces in self._pieces
            if _MOST * pieces.whole <= sum(pieces.sizes.values()) < pieces.whole
        ]
        return Watched(
            own_work=own_work,
            guessed=self.guessed,
            launches=self.launches,
            operators=sorted(self.operators),
            own_values=self.own_values,
            splits=splits,
            kernels=self._stopwatch.kernels(),
        )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace not in LIBRARY_NAMESPACES:
            return self._custom_operator(func, args, kwargs or {})
        if func.is_view or func.overloadpacket.__name__ in BOOKKEEPING:
            return func(*args, **(kwargs or {}))
        return self._run(func, args, kwargs or {})

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Run one of a library's operators."""
        name = func.overloadpacket.__name__
        if name in UNINITIALISED:
            return _poisoned(func(*args, **kwargs))
        if name in NOT_WORK or name in SHAPED_LIKE:
            return func(*args, **kwargs)
        self.operators.add(full_name := f"{func.namespace}.{name}")
        if not self._stopwatch.is_needed:
            return func(*args, **kwargs)
        self._stopwatch.enter(full_name, own=False)
        try:
            with self._stopwatch.paused(False):
                return func(*args, **kwargs)
        finally:
            self._stopwatch.exit()

    def _custom_operator(self, func: Any, args: Any, kwargs: Any) -> Any:
        """One that the candidate registered: run its body where we can see what it calls."""
        with self:
            return dispatch.call_device_kernel(func, self._device.torch_device.type, args, kwargs)

    def _note_pieces(self, operator: str, read: Iterable[torch.Tensor]) -> None:
        """Record the operands that are only a part of some tensor."""
        for tensor in read:
            if tensor.nbytes < (storage := tensor.untyped_storage()).nbytes():
                known = self._pieces_of.setdefault(storage, {})
                if operator not in known:
                    known[operator] = _Pieces(operator, storage.nbytes() // tensor.itemsize)
                    self._pieces.append(known[operator])
                known[operator].sizes[int(tensor.storage_offset())] = tensor.numel()

    def _note_numbers(self, args: Any, kwargs: Any) -> bool:
        """Record an operator's scalar arguments. Returns whether any depends on the inputs."""
        numbers = {float(leaf) for leaf in flat([args, kwargs]) if type(leaf) in (int, float)}
        self.numbers |= numbers
        return self._constants is not None and not numbers <= self._constants


def read_by(name: str, args: Any, kwargs: Any) -> list[Any]:
    """The arguments whose values an operator uses."""
    return [] if name in SHAPED_LIKE else [args[1:] if name == "copy_" else args, kwargs]


def moves_a_result(
    content: Fingerprint,
    is_float: bool,
    results: Iterable[Fingerprint],
    given: Iterable[Fingerprint],
) -> bool:
    """Whether the content only rearranges what a library computed, which is not own work.

    Rearranging an input does not count here, since that may be the task.
    """
    # Any two masks or sets of indices may well have equal sums.
    same = content.rearranges if is_float else content.equals
    return any(map(same, results)) and not any(map(content.rearranges, given))


def _poisoned(tensor: torch.Tensor) -> torch.Tensor:
    """Uninitialised memory often still holds the last call's answer, or a lucky zero."""
    if tensor.layout is torch.strided and not tensor.is_meta:
        memory = torch.empty(0, dtype=torch.uint8, device=tensor.device)
        memory.set_(tensor.untyped_storage()).fill_(1 if tensor.dtype is torch.bool else 0xFF)
    return tensor


def dense(value: Any) -> list[torch.Tensor]:
    """The tensors in a nested value that are strided and hold data."""
    found = tensors(value)
    return [t for t in found if t.layout is torch.strided and not t.is_meta and t.numel()]
