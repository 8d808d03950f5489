"""An outline describes a nested value whose tensors lie in a shared buffer."""

import msgspec


class _Node(msgspec.Struct, tag=True, frozen=True):
    pass


class Slot(_Node, frozen=True):
    """A tensor."""

    shape: list[int]
    stride: list[int]
    dtype: str
    # None if the tensor did not fit the buffer.
    offset: int | None


class Scalar(_Node, frozen=True):
    """A Python number, a string or None."""

    value: bool | int | float | str | None


class Items(_Node, frozen=True):
    """A list or a tuple."""

    items: list["Outline"]
    is_tuple: bool


class Entries(_Node, frozen=True):
    """A dict."""

    entries: dict[str, "Outline"]


Outline = Slot | Scalar | Items | Entries
