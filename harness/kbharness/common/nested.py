"""Tensors inside nested lists, tuples and dicts."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from kbharness.compat.objects import fields_of, has_fields

_CONTAINERS = (list, tuple, dict)


def plain(value: Any) -> Any:
    """The same structure in builtin lists and dicts. Whatever is lazy in it runs now."""
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if has_fields(value):
        return plain(fields_of(value))
    return value.item() if isinstance(value, np.generic) else value


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}[{key!r}]")
    else:
        yield path, value


def flat(value: Any) -> list[Any]:
    """The leaves without their paths, which is several times quicker. It opens a task's objects."""
    if has_fields(value):
        value = fields_of(value)
    elif not isinstance(value, _CONTAINERS):
        return [value]
    found = []
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, _CONTAINERS) or has_fields(item):
            found += flat(item)
        else:
            found.append(item)
    return found


def tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in flat(value) if isinstance(leaf, torch.Tensor)]
