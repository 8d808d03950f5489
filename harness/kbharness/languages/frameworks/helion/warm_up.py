"""Importing this has Helion translate one kernel, which loads all that it needs for any other."""

from typing import Any

import helion
import helion.language as hl
import torch


def _copy(source: Any) -> Any:
    target = torch.empty_like(source)
    for tile in hl.tile(source.size(0)):
        target[tile] = source[tile] + 1
    return target


_bound = helion.kernel(_copy).bind((torch.empty(64, device="meta"),))
_bound.to_triton_code(_bound.config_spec.default_config())
