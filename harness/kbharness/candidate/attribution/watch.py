"""What the two ways of watching a call for own work share."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch

from kbharness.candidate.attribution.fingerprint import Fingerprint
from kbharness.common.nested import leaves, tensors
from kbharness.compat.dispatch import OperatorMode
from kbharness.compat.operators import PROPAGATE_XLA_DATA, READ_SCALAR, UNSAFE_VIEW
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
BOOKKEEPING = {
    "set_",
    "resize_",
    "record_stream",
    "is_pinned",
    UNSAFE_VIEW,
    PROPAGATE_XLA_DATA,
}
LIBRARY_NAMESPACES = ("aten", "prims", "prim", "profiler", "mkldnn", "mkl", "onednn", "inductor")


class Watch(OperatorMode):
    """Observes one call of the answer: its launches, torch's operators, and the time of each."""

    def __init__(self, device: Device, constants: set[float] | None, ablate: bool) -> None:
        """`constants` are the numbers that operators got in an earlier call on other inputs.

        With `ablate`, the language skips the answer's launches.
        """
        super().__init__()
        self.knock_out = ablate
        self.launches = 0
        self.operators: set[str] = set()
        self.numbers: set[float] = set()
        self.seconds = {"own": 0.0, "library": 0.0, "harness": 0.0}
        # Whether anything was credited to own code without having been seen to come from it.
        self.guessed = False
        self._device = device
        self._constants = constants
        # Inputs and weights, by their number of elements.
        self._given: dict[int, list[Fingerprint]] = defaultdict(list)

    def _note_numbers(self, args: Any, kwargs: Any) -> bool:
        """Record an operator's scalar arguments. Returns whether any depends on the inputs."""
        numbers = {float(leaf) for _, leaf in leaves([args, kwargs]) if type(leaf) in (int, float)}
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


def dense(value: Any) -> list[torch.Tensor]:
    """The tensors in a nested value that are strided and hold data."""
    found = tensors(value)
    return [t for t in found if t.layout is torch.strided and not t.is_meta and t.numel()]
