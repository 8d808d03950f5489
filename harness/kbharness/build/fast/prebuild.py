"""Makes the prebuilt headers.

It runs as a program, since asking torch for its commands changes global state.
"""

import ctypes
import re
import shlex
import shutil
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kbharness.build.controls import control
from kbharness.build.extension import Built, Extension
from kbharness.build.fast.fallback_rules import HiddenNames
from kbharness.build.fast.names import code_of, declarations, words
from kbharness.build.fast.nvcc import precompile_prefix
from kbharness.build.fast.outlining import write_outlined_headers
from kbharness.build.fast.prebuilt import HIDDEN_NAMES, OUTLINED, PRECOMPILED, RUNTIME
from kbharness.build.fast.pruning import NATIVE, Headers, search_flags
from kbharness.build.fast.steps import build_fast
from kbharness.build.integrity import seal
from kbharness.build.stock import Step, run, steps_of, write_project

# The ways in which an answer's files include torch.
_HOST_PROBES = {"host.cpp": "#include <torch/extension.h>\n"}
_CUDA_PROBES = {
    "types.cu": "#include <torch/types.h>\n",
    "extension.cu": "#include <torch/extension.h>\n",
}
# An answer that names one of these namespaces gets the real thrust, and so all that stock has.
_CUDA_LIBRARIES = {"cub", "cuda", "thrust"}
# Names that the namespace `torch` only repeats from `at`.
_ALIASES = {"AutoGradMode", "NoGradGuard", "Tensor", "get_num_threads"}


def fill(prebuilt: Path, with_cuda: bool) -> None:
    scratch = prebuilt / "scratch"
    files = _HOST_PROBES | (_CUDA_PROBES if with_cuda else {})
    write_project(Extension("probe", files, with_cuda=with_cuda, cuda_arch_list="9.0"), scratch)
    _must_run("ninja --version", scratch)
    probes = steps_of(scratch)[:-1]
    outlined = _outline(probes[0], prebuilt / OUTLINED, scratch / "defining")
    library = _write_runtime_project(outlined, scratch)
    with ThreadPoolExecutor() as pool:
        others: list[Future[Any]] = [pool.submit(_must_run, "ninja", library.parent)]
        others.append(pool.submit(_precompile, probes[0], prebuilt))
        if with_cuda:
            flags = Headers(prebuilt / OUTLINED).prune("", scratch / "bare")
            others.append(pool.submit(precompile_prefix, probes[1], flags, scratch, prebuilt))
        _find_hidden_names(probes, scratch).save(prebuilt / HIDDEN_NAMES)
        for other in others:
            other.result()
    # A missing symbol must fail here, and not as the first answer's fault.
    ctypes.CDLL(str(library.rename(prebuilt / RUNTIME)))
    shutil.rmtree(scratch)
    seal(prebuilt)
    # Nor may files that were damaged before they were sealed pass for good ones.
    with tempfile.TemporaryDirectory() as folder:
        built = build_fast(control("fast"), Path(folder), prebuilt)
    if not (isinstance(built, Built) and built.library):
        raise SystemExit(built.log if isinstance(built, Built) else built.reason)


def _must_run(command: str, folder: Path) -> str:
    finished = run(command, folder)
    if finished.returncode != 0:
        raise SystemExit(finished.stdout)
    return finished.stdout


def _compiler(probe: Step, flags: str) -> str:
    """The probe's command without what names its files or its extension."""
    options = probe.with_flags(flags).rpartition(" -c ")[0]
    return re.sub(r"-M?MD -MF \S+|-DTORCH_EXTENSION_NAME=\w+", "", options)


def _on_common_header(probe: Step, flags: str, outlined: Path | None = None) -> str:
    """A command that reads the part of the fast headers that every answer shares."""
    compiler = _compiler(probe, search_flags(NATIVE / "include", outlined))
    return f"{compiler} {flags} -x c++-header {shlex.quote(str(NATIVE / PRECOMPILED))}"


def _outline(probe: Step, declaring: Path, defining: Path) -> list[str]:
    preprocessed = _must_run(_on_common_header(probe, "-E -dD -dI -w"), probe.source.parent)
    return write_outlined_headers(preprocessed, declaring, defining)


def _write_runtime_project(outlined: list[str], scratch: Path) -> Path:
    includes = [str(NATIVE / "runtime" / "runtime.cpp"), *outlined]
    # Unoptimised like a stock binding, so a call costs about the same.
    runtime = Extension(
        "runtime",
        {"runtime.cpp": "".join(f"#include <{name}>\n" for name in includes)},
        ldflags=[f"-Wl,-soname,{RUNTIME}", "-Wl,--no-as-needed"],
        include_paths=[str(scratch / "defining")],
    )
    return write_project(runtime, scratch / "runtime")


def _precompile(probe: Step, prebuilt: Path) -> None:
    flags = f"-ftrack-macro-expansion=0 -o {PRECOMPILED}.gch"
    _must_run(_on_common_header(probe, flags, prebuilt / OUTLINED), prebuilt)
    # g++ reads this file instead when an answer's flags rule out the precompiled one.
    (prebuilt / PRECOMPILED).touch()


def _preprocess(probe: Step, flags: str) -> str:
    """The probe after preprocessing, with its macro definitions left in."""
    options = "-Xcompiler -dD,-P,-w" if probe.source.suffix == ".cu" else "-dD -P -w"
    command = f"{_compiler(probe, flags)} -E {options} {probe.source.name}"
    return code_of(_must_run(command, probe.source.parent))


def _find_hidden_names(probes: list[Step], scratch: Path) -> HiddenNames:
    flags = Headers().prune(None, scratch / "pruned")
    hidden = HiddenNames(defaultdict(set), set())
    for probe in probes:
        stock_code = _preprocess(probe, "")
        stock = declarations(stock_code)
        fast = declarations(_preprocess(probe, flags))
        hidden.words.update(words(stock_code))
        for namespace in stock.keys() | fast.keys():
            if namespace.partition("::")[0] in _CUDA_LIBRARIES:
                continue
            # A name that only the fast headers have could make the builds disagree too.
            hidden.declared[namespace.rpartition("::")[2]] |= stock[namespace] ^ fast[namespace]
    hidden.declared["torch"] -= _ALIASES
    return hidden


if __name__ == "__main__":
    fill(Path(sys.argv[1]), with_cuda=sys.argv[2] == "cuda")
