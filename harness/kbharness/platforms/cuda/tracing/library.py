"""Builds and loads tracer.cpp, once for a harness and before its sandboxes are forked."""

import ctypes
import hashlib
import os
import platform
import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from kbharness.common.cache_location import cache_folder
from kbharness.common.files import write_atomically

_SOURCE = Path(__file__).with_name("tracer.cpp")
_loaded: list[ctypes.CDLL] = []


def preload() -> None:
    """If this fails, calls are timed with events, and their records say so."""
    with suppress(OSError, subprocess.CalledProcessError):
        build = _SOURCE.read_bytes() + f"{platform.machine()} {platform.libc_ver()}".encode()
        path = cache_folder() / "tracer" / f"kbctl_tracer-{hashlib.sha256(build).hexdigest()}.so"
        if not path.exists():
            write_atomically(path, _compiled())
        _loaded.append(ctypes.CDLL(str(path)))


def tracer() -> ctypes.CDLL:
    if not _loaded:
        raise OSError("the tracer is not built")
    return _loaded[0]


def cupti() -> ctypes.CDLL:
    """The copy that torch has loaded, which fits its version of CUDA."""
    found = re.search(r"/.*/libcupti[^/\n]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    return ctypes.CDLL(found[0] if found else "libcupti.so")


def _compiled() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "tracer.so")
        options = ["-std=c++17", "-O1", "-shared", "-fPIC", "-o", str(output), "-ldl"]
        command = [os.environ.get("CXX", "c++"), str(_SOURCE), *options]
        subprocess.run(command, check=True, capture_output=True)
        return output.read_bytes()
