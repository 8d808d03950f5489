"""What both of AscendC's formats are built with."""

import importlib.util
import os
import re
import shlex
import zipfile
from dataclasses import replace
from pathlib import Path

from kbharness.build.extension import Extension
from kbharness.errors import UserError
from kbharness.platforms.ascend import toolkit_home

# Starts a log that blames this machine. An answer can get a compiler to repeat any words, but
# not at the very start.
MISSING = "kbctl: missing "
_MACHINE_TROUBLE = re.compile(
    r"(?m)^.*(?:command not found|: not found|Permission denied|Operation not permitted"
    r"|No module named|cannot open shared object|cannot find -l).*"
)
_COMPILE_ERROR = re.compile(r":\d+:\d+: (?:fatal )?error: ")


class StepFailed(Exception):
    """A step of a build failed. The exception's text is that step's log."""


def torch_npu_home() -> Path:
    """Found without the import, which needs a driver."""
    spec = importlib.util.find_spec("torch_npu")
    if not (spec and spec.origin):
        raise UserError("ascendc needs torch_npu. Install the release that your CANN lists.")
    return Path(spec.origin).parent


def tool(name: str) -> Path:
    home = toolkit_home()
    places = (
        "bin",
        "python/site-packages/bin",
        "compiler/ccec_compiler/bin",
        "*/ccec_compiler/bin",
    )
    if found := next((path for place in places for path in home.glob(f"{place}/{name}")), None):
        return found
    raise UserError(f"ascendc needs {name}, which {home} lacks. Install all of CANN's toolkit.")


def step(folder: Path, *command: object, variables: dict[str, str] | None = None) -> str:
    from kbharness.build.stock import run

    ended = run(shlex.join(map(str, command)), folder, variables)
    if ended.returncode:
        raise _failure(ended.stdout)
    return ended.stdout


def build_shims(folder: Path) -> dict[str, str]:
    """The variables with which CANN's Python tools work in the sandbox. See shims.cpp."""
    source, library = Path(__file__).with_name("shims.cpp"), folder / "shims.so"
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    step(folder, *compiler, "-shared", "-fPIC", source, "-o", library)
    return {"LD_PRELOAD": str(library)}


def build_binding(binding: Extension, folder: Path) -> Path:
    """Build the Python binding with the flags that torch_npu's NpuExtension adds."""
    from kbharness.build.stock import build_stock

    package = torch_npu_home()
    parts = ("include", "include/third_party/acl/inc", "include/third_party/hccl/inc")
    includes = [*binding.include_paths, *(str(package / part) for part in parts)]
    flags = [f"-L{package / 'lib'}", f"-Wl,-rpath,{package / 'lib'}", "-ltorch_npu"]
    built = build_stock(
        replace(binding, include_paths=includes, ldflags=[*binding.ldflags, *flags]), folder
    )
    if not built.library:
        raise _failure(built.log)
    return built.library


def archive(path: Path, files: dict[Path, Path]) -> Path:
    """`files` maps each place in the candidate's folder to what goes there."""
    with zipfile.ZipFile(path, "w") as bundle:
        for place, source in files.items():
            bundle.write(source, place)
    return path


def _failure(log: str) -> StepFailed:
    # CANN puts this before the host compiler's first line, whether or not that is an error.
    log = log.replace("build ops lib error: ", "")
    trouble = not _COMPILE_ERROR.search(log) and _MACHINE_TROUBLE.search(log)
    return StepFailed(f"{MISSING}{trouble[0].strip()}\n{log}" if trouble else f"\n{log}")
