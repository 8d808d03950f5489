"""How a call's inputs reach the candidate: tensors in the shared buffer, and the rest as a pickle.

Only the candidate's process ever unpickles, and only what the judge wrote.
"""

import io
import pickle
import sys
from dataclasses import dataclass
from operator import attrgetter
from types import FunctionType
from typing import Any

import torch

from kbharness.common.nested import tensors
from kbharness.compat.objects import TASK_MODULE
from kbharness.compat.tensors import address, write_count
from kbharness.formats.messages.outline import Slot
from kbharness.formats.record import Status
from kbharness.formats.verdict import Verdict
from kbharness.sandbox import packing

# Moved inputs lie clear of their usual place, since an answer may still write to an earlier input.
# That takes twice the memory, so inputs of more than this many bytes are never moved.
_MOST_MOVED_BYTES = 2**27
_MOST_PICKLED_MEGABYTES = 64


class UnfitInput(Verdict):
    """The task has an input or an output with which no answer can be judged."""

    def __init__(self, reason: str) -> None:
        super().__init__(Status.UNJUDGED, f"The task cannot be judged. {reason}")


@dataclass(frozen=True)
class Placed:
    """A call's inputs, each with a place in the buffer. Nothing has been copied yet."""

    slots: list[Slot]
    copies: packing.Copies
    # The places of `tensors(inputs)`.
    views: list[torch.Tensor]


class PickledInputs:
    """Inputs that are ready to be placed. Each tensor keeps its strides."""

    def __init__(self, inputs: list[Any]) -> None:
        file = io.BytesIO()
        pickler = _Pickler(file)
        try:
            pickler.dump(inputs)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise UnfitInput(f"An input cannot be passed to an answer: {error}") from None
        self.pickled, self._tensors = file.getvalue(), pickler.tensors
        if len(self.pickled) > _MOST_PICKLED_MEGABYTES * 2**20:
            limit = f"{_MOST_PICKLED_MEGABYTES} MB"
            raise UnfitInput(f"The inputs that are not tensors take more than {limit}.")
        self._checked = set(map(id, tensors(inputs)))
        self._sizes = [
            packing.aligned(packing.extent(part.shape, part.stride()) * part.itemsize)
            for part in self._tensors
        ]
        self._move = total if (total := sum(self._sizes)) <= _MOST_MOVED_BYTES else 0

    @property
    def size(self) -> int:
        """The bytes that a buffer needs, whether or not the inputs are moved."""
        return sum(self._sizes) + self._move + packing.ALIGNMENT

    def stamp(self) -> list[object]:
        """Changes when any of the inputs does, unless that is a write which is checked."""
        unchecked = (part for part in self._tensors if id(part) not in self._checked)
        places = ((id(part), address(part)) for part in self._tensors)
        return [self.pickled, *places, *map(write_count, unchecked)]

    def place(self, buffer: torch.Tensor, moved: bool) -> Placed:
        slots, offset = [], self._move if moved else 0
        for part, size in zip(self._tensors, self._sizes, strict=True):
            slots.append(Slot(list(part.shape), list(part.stride()), str(part.dtype), offset))
            offset += size
        pairs = list(zip(_views(slots, buffer), self._tensors, strict=True))
        return Placed(
            slots,
            copies=[(view, part.detach()) for view, part in pairs],
            views=[view for view, part in pairs if id(part) in self._checked],
        )


def unpack(pickled: bytes, slots: list[Slot], buffer: torch.Tensor) -> list[Any]:
    """The inputs, with views of the buffer as their tensors."""
    inputs: list[Any] = _Unpickler(pickled, _views(slots, buffer)).load()
    return inputs


def require_strided(tensor: torch.Tensor) -> None:
    if not packing.is_strided(tensor):
        raise UnfitInput("An input may not be a sparse, nested or quantized tensor.")


def _views(slots: list[Slot], buffer: torch.Tensor) -> list[torch.Tensor]:
    return [packing.view(slot, buffer) for slot in slots]


class _Pickler(pickle.Pickler):
    """Writes a number in place of each tensor, and a name for the task's classes and functions."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.tensors: list[torch.Tensor] = []

    def persistent_id(self, value: Any) -> int | str | None:
        if isinstance(value, torch.Tensor):
            require_strided(value)
            self.tensors.append(value)
            return len(self.tensors) - 1
        # With varied shapes, the judge has several copies of the task's module.
        if isinstance(value, type | FunctionType) and value.__module__ == TASK_MODULE:
            if "<" in value.__qualname__:
                raise pickle.PicklingError(f"define {value.__qualname__} by name, at module level")
            return value.__qualname__
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, views: list[torch.Tensor]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._views = views

    def persistent_load(self, key: int | str) -> Any:
        if isinstance(key, int):
            return self._views[key]
        return attrgetter(key)(sys.modules[TASK_MODULE])
