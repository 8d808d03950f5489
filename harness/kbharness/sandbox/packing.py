"""How nested tensors cross between processes: a JSON outline, and bytes in a shared buffer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from kbharness.common.nested import flat, tensors
from kbharness.formats.messages import Garbled
from kbharness.formats.messages.outline import Entries, Items, Outline, Scalar, Slot

# As torch's own allocators align, since kernels with vector loads count on it.
ALIGNMENT = 512
_DTYPES = {str(value): value for value in vars(torch).values() if isinstance(value, torch.dtype)}
_MAX_LEAVES = 100_000
_SCALARS = (type(None), bool, int, float, str)

Copies = list[tuple[torch.Tensor, torch.Tensor]]


class Unpackable(Exception):
    """A value that is not made of plain tensors, numbers and containers."""


@dataclass(frozen=True)
class Absent:
    """A tensor that did not fit the buffer, and so cannot be of the expected size."""

    shape: torch.Size
    dtype: torch.dtype


def packed_size(value: Any) -> int:
    return sum(aligned(tensor.nbytes) for tensor in tensors(value)) + ALIGNMENT


def unfit_part(value: Any) -> str | None:
    """Names a leaf that could never be packed, if there is one."""
    for leaf in flat(value):
        if not isinstance(leaf, torch.Tensor) and type(leaf) not in _SCALARS:
            return f"an object of class {type(leaf).__name__}"
        if isinstance(leaf, torch.Tensor) and not is_strided(leaf):
            return "a sparse, nested or quantized tensor"
    return None


def is_strided(tensor: torch.Tensor) -> bool:
    return tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)


def pack(value: Any, buffer: torch.Tensor) -> Outline:
    """Copy the tensors into the buffer, each with its order of axes, and return the outline."""
    layout = _Layout(buffer)
    outline = layout.outline(value)
    fill(layout.copies)
    return outline


def fill(copies: Copies) -> None:
    for place, tensor in copies:
        if not all(place.stride()):
            # An expanded tensor holds each of its values once.
            once = tuple(slice(None if step else 1) for step in place.stride())
            place, tensor = place[once], tensor[once]
        place.copy_(tensor)


class _Layout:
    """A class, since a recursive closure is a cycle that would keep every tensor alive."""

    def __init__(self, buffer: torch.Tensor) -> None:
        self.copies: Copies = []
        self._buffer = buffer
        self._used = self._parts = 0

    def outline(self, item: Any) -> Outline:
        self._parts += 1
        if self._parts > _MAX_LEAVES:
            raise Unpackable(f"The output has more than {_MAX_LEAVES} parts.")
        if isinstance(item, list | tuple):
            return Items([self.outline(part) for part in item], isinstance(item, tuple))
        if isinstance(item, dict):
            return Entries({str(key): self.outline(part) for key, part in item.items()})
        if type(item) in _SCALARS:
            return Scalar(item)
        _require_plain_tensor(item, self._buffer.device)
        fits = self._used + item.nbytes <= len(self._buffer)
        offset = self._used if fits else None
        slot = Slot(list(item.shape), _dense_strides(item), str(item.dtype), offset)
        if fits:
            self.copies.append((view(slot, self._buffer), item.detach()))
            self._used += aligned(item.nbytes)
        return slot


def unpack(outline: Outline, buffer: torch.Tensor) -> Any:
    """Views of the buffer. The outline may come from a candidate, so a bad one raises Garbled."""
    try:
        match outline:
            case Items(items, is_tuple):
                return (tuple if is_tuple else list)(unpack(part, buffer) for part in items)
            case Entries(entries):
                return {key: unpack(part, buffer) for key, part in entries.items()}
            case Scalar(value):
                return value
            case Slot(offset=None):
                return Absent(torch.Size(outline.shape), _DTYPES[outline.dtype])
            case Slot():
                return view(outline, buffer)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise Garbled from error


def view(slot: Slot, buffer: torch.Tensor) -> torch.Tensor:
    dtype, shape, start = _DTYPES[slot.dtype], slot.shape, slot.offset or 0
    end = start + extent(shape, slot.stride) * dtype.itemsize
    if not 0 <= start <= end <= len(buffer) or start % ALIGNMENT:
        raise ValueError("outside the buffer")
    # A storage of its own, so that the tensor looks freshly allocated and ends where it should.
    storage = buffer.untyped_storage()[start:end]
    whole = torch.empty(0, dtype=dtype, device=buffer.device).set_(storage)
    return whole.as_strided(shape, slot.stride)


def extent(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements of storage lie from a tensor's first to its last."""
    steps = zip(shape, strides, strict=True)
    return 1 + sum((length - 1) * step for length, step in steps) if all(shape) else 0


def _require_plain_tensor(item: Any, device: torch.device) -> None:
    # A subclass could put off its work until it is read.
    if type(item) not in (torch.Tensor, torch.nn.Parameter):
        raise Unpackable(f"The output holds a {type(item).__name__}, not a plain tensor.")
    if not is_strided(item):
        raise Unpackable("The output may not be a sparse, nested or quantized tensor.")
    if item.device != device:
        raise Unpackable(f"The output is on {item.device}, expected {device}.")


def _dense_strides(tensor: torch.Tensor) -> list[int]:
    shape, given = tensor.shape, tensor.stride()
    axes = list(range(len(shape)))
    if not tensor.is_contiguous() and all(given):
        axes.sort(key=lambda axis: -given[axis])
    strides, step = [0] * len(shape), 1
    for axis in reversed(axes):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return strides


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT
