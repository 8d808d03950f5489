"""The objects in which a model may take or return tensors, such as a dataclass for a cache."""

import copy
import dataclasses
import enum
from types import SimpleNamespace
from typing import Any

import torch

# The names of a task's module and an answer's, in every process that has loaded one.
TASK_MODULE, ANSWER_MODULE = "task", "candidate"
_NOT_RECORDS = (enum.Enum, torch.nn.Module, torch.Tensor, list, tuple, dict, type)


def has_fields(value: Any) -> bool:
    """Whether this object is opened like a dict, to find the tensors in it."""
    if type(value).__module__ in (TASK_MODULE, ANSWER_MODULE):
        return not isinstance(value, _NOT_RECORDS)
    return type(value) is SimpleNamespace


def fields_of(value: Any) -> dict[str, Any]:
    slots = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    named = {field.name: getattr(value, field.name, None) for field in slots}
    return named | getattr(value, "__dict__", {})


def with_fields(value: Any, fields: dict[str, Any]) -> Any:
    """A copy, made without its constructor, and even if it is frozen."""
    changed = copy.copy(value)
    for name, field in fields.items():
        object.__setattr__(changed, name, field)
    return changed
