"""The prebuilt headers: what the fast build makes once for a machine, ahead of the first answer.

Their folder also holds the runtime library, and the list of names that the headers leave out.
"""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import torch

from kbharness.build.integrity import is_intact
from kbharness.common.files import locked
from kbharness.platforms.cuda import toolkit_home

RUNTIME = "libkbharness_runtime.so"
PRECOMPILED = "precompiled.h"
OUTLINED = "outlined"
HIDDEN_NAMES = "hidden_names.json"

_HERE = Path(__file__).parent


def prebuilt_folder(cache_dir: Path) -> Path:
    return cache_dir.absolute() / "kits"


def ensure_prebuilt(cache_dir: Path, with_cuda: bool) -> Path:
    """Their folder, made if it is missing or damaged. Its name follows all that affects a build."""
    kind = "cuda" if with_cuda else "cpu"
    prebuilt = prebuilt_folder(cache_dir) / f"{kind}-{_fingerprint(with_cuda)}"
    if is_intact(prebuilt):
        return prebuilt
    with locked(prebuilt.with_suffix(".lock")):
        if not is_intact(prebuilt):
            _build(prebuilt, kind)
    return prebuilt


def has_cuda(prebuilt: Path) -> bool:
    return prebuilt.name.startswith("cuda-")


def _build(prebuilt: Path, kind: str) -> None:
    for abandoned in prebuilt.parent.glob(f"{prebuilt.name}.partial-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # A name of its own, since the compilers of a killed caller may still be writing.
    with tempfile.TemporaryDirectory(
        prefix=f"{prebuilt.name}.partial-", dir=prebuilt.parent, ignore_cleanup_errors=True
    ) as partial:
        folder = Path(partial) / "headers"
        search_path = [str(_HERE.parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
        filling = subprocess.run(
            [sys.executable, "-P", "-m", "kbharness.build.fast.prebuild", str(folder), kind],
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(search_path),
                "CUDA_VISIBLE_DEVICES": "",
                "TMPDIR": partial,
            },
            capture_output=True,
            text=True,
            check=False,
        )
        if filling.returncode != 0:
            raise RuntimeError(
                f"could not prepare the fast build for torch {torch.__version__}:\n"
                f"{filling.stderr[-4000:]}"
            )
        with suppress(FileNotFoundError):
            prebuilt.rename(Path(partial, "damaged"))
        folder.rename(prebuilt)


def _fingerprint(with_cuda: bool) -> str:
    compilers = [os.environ.get("CXX", "c++")]
    if with_cuda:
        compilers.append(
            shlex.quote(str(home / "bin/nvcc")) if (home := toolkit_home()) else "nvcc"
        )
    facts = [torch.__version__, torch.__file__, sys.version, os.environ.get("CC", "")]
    digest = hashlib.sha256("\0".join([*facts, *map(_version_of, compilers)]).encode())
    native = sorted(path for path in (_HERE / "native").rglob("*") if path.is_file())
    package = _HERE.parents[1]
    others = ("build/compiler.py", "build/stock.py", "compat/extensions.py")
    for path in [*native, *sorted(_HERE.glob("*.py")), *(package / name for name in others)]:
        digest.update(str(path.relative_to(package)).encode() + path.read_bytes())
    return digest.hexdigest()[:16]


def _version_of(compiler: str) -> str:
    asked = subprocess.run(
        f"{compiler} --version", shell=True, capture_output=True, text=True, check=False
    )
    if asked.returncode != 0:
        raise RuntimeError(f"the compiler {compiler} does not run: install it or put it on PATH")
    return asked.stdout
