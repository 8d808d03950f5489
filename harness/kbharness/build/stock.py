"""torch's own ninja build. Its build file is also where the fast path gets its commands."""

import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils import cpp_extension

from kbharness.build.extension import Built, Extension
from kbharness.compat.devices import is_built_with_xpu
from kbharness.compat.extensions import (
    architecture_refusal,
    find_sycl_again,
    linker_flags,
    write_ninja_file,
)
from kbharness.platforms.cuda import toolkit_home

_SOURCE_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".cu", ".sycl"}
# Progress lines, and the failed command that ninja repeats above its output.
_NINJA_CHATTER = re.compile(
    r"^(?:\[\d+/\d+\] |FAILED: .*\n|ninja: build stopped).*\n", re.MULTILINE
)


class UnknownArchitecture(Exception):
    """torch refuses the GPU architecture that an extension is to be built for."""


@dataclass(frozen=True)
class Step:
    """One shell command of the stock build, with the first file that it reads."""

    command: str
    source: Path
    output: str

    @property
    def is_cuda(self) -> bool:
        return self.output.endswith(".cuda.o")

    @property
    def is_sycl(self) -> bool:
        return self.output.endswith(".sycl.o")

    def with_flags(self, flags: str) -> str:
        """The compile command with `flags` ahead of torch's, so that include folders win."""
        first = "-DTORCH_EXTENSION_NAME="
        # icpx has the flags twice: for device code, and to hand to the host's compiler.
        return self.command.replace(first, f"{flags} {first}", 2 if self.is_sycl else 1)


def sources_of(extension: Extension) -> list[str]:
    return [name for name in extension.files if Path(name).suffix in _SOURCE_SUFFIXES]


def write_project(extension: Extension, folder: Path) -> Path:
    """Writes the sources and torch's `build.ninja`, and returns where the library will be."""
    for name, text in extension.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    if extension.cuda_arch_list:
        os.environ["TORCH_CUDA_ARCH_LIST"] = extension.cuda_arch_list
    # A CPU-only torch has the CUDA headers but not the libraries: enough to compile, not to load.
    compile_only = extension.with_cuda and not torch.backends.cuda.is_built()
    if extension.with_cuda and (home := toolkit_home()):
        cpp_extension.CUDA_HOME = str(home)
    if extension.with_cuda and (refusal := architecture_refusal(extension.cuda_cflags)):
        raise UnknownArchitecture(refusal)
    defines = ["-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"] if compile_only else []
    absent = {"-lc10_cuda", "-ltorch_cuda"} if compile_only else set()
    if extension.with_sycl:
        find_sycl_again()
        # SPIR-V only, which the driver finishes at the first launch on whatever device it has.
        os.environ["TORCH_XPU_ARCH_LIST"] = ""
        absent |= set() if is_built_with_xpu() else {"-lc10_xpu", "-ltorch_xpu"}

    # torch does not quote its own folders, and the commands go through a shell.
    torch_flags = map(shlex.quote, linker_flags(extension.with_cuda, extension.with_sycl))
    write_ninja_file(
        folder / "build.ninja",
        extension.name,
        [folder / name for name in sources_of(extension)],
        cflags=defines + extension.cflags,
        cuda_cflags=defines + extension.cuda_cflags,
        sycl_cflags=extension.sycl_cflags,
        ldflags=[flag for flag in (*extension.ldflags, *torch_flags) if flag not in absent],
        include_paths=extension.include_paths,
        with_cuda=extension.with_cuda,
        with_sycl=extension.with_sycl,
    )
    return folder / f"{extension.name}.so"


def steps_of(folder: Path) -> list[Step]:
    """The project's compile steps and then its link step; none if ninja rejects the file."""
    listing = run("ninja -t compdb compile cuda_compile sycl_compile sycl_devlink link", folder)
    entries = json.loads(listing.stdout) if listing.returncode == 0 else []
    return [Step(entry["command"], folder / entry["file"], entry["output"]) for entry in entries]


def run(
    command: str, folder: Path, variables: dict[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a command through the shell, as ninja does. Messages are English with plain quotes."""
    # pip puts ninja beside Python, which is not on PATH unless its environment is activated.
    path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    # A compiler cache would be made anew in each sandbox, and finished builds are kept anyway.
    fixed = {"LC_ALL": "C", "PATH": path, "CCACHE_DISABLE": "1"}
    return subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env={**os.environ, **fixed, **(variables or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )


def build_stock(extension: Extension, folder: Path, suspect: str = "") -> Built:
    """`suspect` is an object file to build first, since its failure would spare the others."""
    library = write_project(extension, folder)
    first = f"ninja {shlex.quote(suspect)} && " if suspect else ""
    ninja = run(f"{first}ninja", folder)
    log = _NINJA_CHATTER.sub("", ninja.stdout)
    return Built(library if ninja.returncode == 0 else None, log, "stock")
