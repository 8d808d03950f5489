"""The tolerance that a task states for itself, or that its suite publishes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """An element matches if its error is at most `atol + rtol * abs(expected)`.

    The defaults are those of `torch.allclose`.
    """

    atol: float = 1e-8
    rtol: float = 1e-5
    # If set, it matches when the error is within either of the two terms, and not their sum.
    either: bool = False
    # The share of an output's elements that must match, and the error that none may exceed.
    matched_share: float = 1.0
    max_error: float | None = None

    def __post_init__(self) -> None:
        if not all(0 <= value < math.inf for value in (self.atol, self.rtol, self.matched_share)):
            raise ValueError("a task's tolerance must be finite and not negative")

    @classmethod
    def stated(cls, names: Mapping[str, Any]) -> Self | None:
        """From the module-level names `atol` and `rtol`."""
        given = {name: float(names[name]) for name in ("atol", "rtol") if name in names}
        return msgspec.convert(given, cls) if given else None

    @classmethod
    def published(cls, names: Mapping[str, Any], group: int) -> Self | None:
        """From `PAPER_TOLERANCE`, which holds these fields, or a list of them for each group."""
        given = names.get("PAPER_TOLERANCE")
        given = given[group] if isinstance(given, list) else given
        return None if given is None else msgspec.convert(given, cls)
