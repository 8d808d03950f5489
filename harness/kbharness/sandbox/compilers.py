"""Finds the programs and libraries behind a compiler's name, which is often only a wrapper."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Everything in them is readable to all, and each package reaches into many others.
_STORES = (Path("/nix/store"), Path("/gnu/store"))
_ABSOLUTE = re.compile(r"(?<![\w}$])/[\w+@./-]+")
_SCRIPT_BYTES = 2**16
_PROBE_SECONDS = 30


def compiler_paths() -> list[Path]:
    """The files and folders that the C and C++ compilers on PATH need in order to run."""
    names = {os.environ.get("CXX", "c++"): "c++", os.environ.get("CC", "gcc"): "c"}
    found: set[Path] = set()
    for name, language in names.items():
        if (program := shutil.which(name)) and not _is_the_systems(Path(program).resolve()):
            _add_program(Path(program), found)
            for path in _used_in_a_build(program, language):
                _add_program(path, found)
    return [*found, *(store for store in _STORES if any(p.is_relative_to(store) for p in found))]


def _is_the_systems(program: Path) -> bool:
    is_compiler = re.search(r"g\+\+|gcc|clang", program.name)
    return program.parent == Path("/usr/bin") and bool(is_compiler) and not _script(program)


def _add_program(path: Path, found: set[Path]) -> None:
    """With a script come the programs that it names, and those that they name."""
    if (path := path.resolve()) in found:
        return
    found.add(path)
    for named in _ABSOLUTE.findall(_script(path)):
        if os.path.isfile(named) and os.access(named, os.X_OK):
            _add_program(Path(named), found)


def _script(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        if file.read(2) == b"#!":
            return file.read(_SCRIPT_BYTES).decode(errors="replace")
    return ""


def _used_in_a_build(program: str, language: str) -> Iterator[Path]:
    """Builds an empty library, while the compiler and the system's loader say what they use."""
    with tempfile.TemporaryDirectory() as folder, suppress(OSError, subprocess.TimeoutExpired):
        command = [program, "-v", "-shared", "-x", language, os.devnull, "-o", "empty.so"]
        told = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"LD_DEBUG": "libs", "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        ).stderr.decode(errors="replace")
        # A line that starts with one space is a folder of headers, or a command that is run.
        yield from map(Path, re.findall(r'(?m)(?:^ "?|calling init: )(/[^\s"]+)', told))
        for name in re.findall(r"initialize program: (.+)", told):
            yield from map(Path, filter(None, [shutil.which(name)]))
        for folders in re.findall(r"(?m)^(?:COMPILER|LIBRARY)_PATH=(.+)", told):
            yield from (Path(entry) for entry in folders.split(":") if entry.startswith("/"))
