"""The fast build: torch's own commands, with lighter headers ahead of torch's."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from kbharness.build.extension import Built, Extension
from kbharness.build.fast import nvcc, sycl_header
from kbharness.build.fast.fallback_rules import (
    HiddenNames,
    fallback_after_error,
    fallback_before_building,
    names_an_error,
)
from kbharness.build.fast.prebuilt import HIDDEN_NAMES, OUTLINED, PRECOMPILED, RUNTIME, has_cuda
from kbharness.build.fast.pruning import Headers
from kbharness.build.integrity import InputsChanged, stamp
from kbharness.build.stock import Step, run, steps_of, write_project

# The runtime loads these, which spares the linker their symbol tables.
_TORCH_LIBRARY = re.compile(r" -l(?:c10|c10_cuda|torch|torch_cpu|torch_cuda|torch_python)(?= )")


@dataclass(frozen=True)
class Undecided:
    """The fast build gave no outcome that can be trusted, so the stock build must decide."""

    reason: str
    # The object file that failed to compile, if one did.
    suspect: str = ""


def build_fast(
    extension: Extension, folder: Path, prebuilt: Path, parallel: bool = False
) -> Built | Undecided:
    """`parallel` is quicker where cores are idle, but wastes work when a file has an error."""
    if extension.with_cuda and not has_cuda(prebuilt):
        return Undecided("prebuilt headers without CUDA")
    hidden = HiddenNames.load(prebuilt / HIDDEN_NAMES)
    if reason := fallback_before_building(extension, hidden):
        return Undecided(reason)
    library = write_project(extension, folder)
    steps = steps_of(folder)
    if not steps:
        return Undecided("a build file that ninja rejects")

    *compiles, link = steps
    # Optimised CPU code may call torch's accessors in its inner loop, and needs them inline.
    on_cpu = not (extension.with_cuda or extension.with_sycl)
    inline = on_cpu and any("-O" in flag for flag in extension.cflags)
    headers = Headers(None if inline else prebuilt / OUTLINED)
    flags = headers.prune("\n".join(extension.files.values()), folder / "pruned")
    stamps = {folder / "pruned": stamp(folder / "pruned")}

    def run_step(step: Step) -> nvcc.Result:
        if step.is_cuda:
            return nvcc.compile_cuda(step, flags, folder, prebuilt, parallel)
        command = step.with_flags(f"{flags} {_host_flags(step, headers, prebuilt)}")
        return run(command + _sycl_flags(step, prebuilt), folder)

    def compile_step(step: Step) -> nvcc.Result:
        compiled = run_step(step)
        # It may have been killed, and another try costs far less than the stock build.
        if compiled.returncode != 0 and not names_an_error(compiled.stdout):
            compiled = run_step(step)
        stamps[folder / step.output] = stamp(folder / step.output)
        return compiled

    def checked(built: Built) -> Built:
        if changed := [path for path, before in stamps.items() if stamp(path) != before]:
            raise InputsChanged(changed[0].name)
        return built

    with ThreadPoolExecutor() as pool:
        results = (pool.map if parallel else map)(compile_step, compiles)
    log = ""
    for step, compiled in zip(compiles, results, strict=True):
        log += compiled.stdout
        if compiled.returncode != 0:
            reason = fallback_after_error(compiled.stdout, extension, hidden)
            return Undecided(reason, step.output) if reason else checked(Built(None, log, "fast"))
    command = _TORCH_LIBRARY.sub("", link.command)
    linked = run(f"{command} -Wl,--no-as-needed {shlex.quote(str(prebuilt / RUNTIME))}", folder)
    return checked(Built(library if linked.returncode == 0 else None, log + linked.stdout, "fast"))


def _host_flags(step: Step, headers: Headers, prebuilt: Path) -> str:
    if step.is_sycl:
        return ""
    # Without tracking, an error inside a macro is reported at the answer's line.
    flags = "-ftrack-macro-expansion=0 -pipe"
    if headers.outlined and step.source.read_bytes().startswith(b"#include <torch/extension.h>"):
        flags += f" -include {shlex.quote(str(prebuilt / PRECOMPILED))}"
    return flags


def _sycl_flags(step: Step, prebuilt: Path) -> str:
    """They go last, since icpx takes the last host compiler that it is given."""
    if step.is_sycl and step.source.read_bytes().startswith(sycl_header.IMPLICIT_INCLUDES):
        script = sycl_header.host_compiler(prebuilt)
        return f" -fsycl-host-compiler={shlex.quote(str(script))}" if script.exists() else ""
    return ""
