"""What a language's `compile` takes and gives."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kbharness.formats.extension import Extension as Extension

Route = Literal["fast", "stock"]


@dataclass(frozen=True)
class Built:
    """The result of a build: its library, None if it failed, and the compiler's output."""

    library: Path | None
    log: str
    route: Route


def stays_inside(name: str) -> bool:
    """Whether a project may have a file or folder of this name."""
    return not Path(name).is_absolute() and ".." not in Path(name).parts and "\0" not in name
