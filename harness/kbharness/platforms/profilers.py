"""What a platform offers for `kbctl eval --profile`: a vendor's tools that run a program."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kbharness.formats.findings import Profile


@dataclass(frozen=True, kw_only=True)
class Profiler:
    """One tool, under which a candidate process makes its calls."""

    # As people know it.
    name: str
    # None if it is not installed.
    program: Path | None
    # What comes between the program and the command. It writes REPORT in its working folder.
    options: list[str]
    # Takes the report, and the text of each of the answer's source files by its name.
    read: Callable[[str, Mapping[str, str]], Profile]
    # What the candidate's process must be able to read, and what its environment must hold.
    paths: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    # What the device's compiler needs in order to give line numbers.
    device_flags: list[str] = field(default_factory=list)


REPORT = "report.txt"
