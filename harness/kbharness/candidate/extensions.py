"""Takes over torch's `load_inline` and `load`, so that the harness builds and we only load."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from kbharness.build.compiler import load_library
from kbharness.build.extension import Extension
from kbharness.compat.extensions import take_over_builds
from kbharness.compat.inline import record_inline_sources
from kbharness.formats.messages.build import Build, BuildResult, Loading
from kbharness.languages import Runtime, Session
from kbharness.sandbox.channel import Channel

_HEADER_SUFFIXES = (".h", ".hpp", ".cuh", ".inl")


class BuildError(RuntimeError):
    """A RuntimeError, as torch raises, so that a candidate's own handlers behave the same."""


class Extensions:
    """Once constructed, it serves every call of `load_inline` or `load` in this process."""

    def __init__(self, channel: Channel, language: Runtime, session: Session) -> None:
        self._channel = channel
        self._language = language
        self._session = session
        self._loaded: dict[str, ModuleType | str] = {}
        # The harness has chosen the architecture. Only the answer's own choice overrules that.
        os.environ.pop("TORCH_CUDA_ARCH_LIST", None)
        # Temporary files can be damaged, so what is still in memory is not read back from them.
        self._inline_sources = record_inline_sources()
        take_over_builds(self._build)

    def _build(self, arguments: Mapping[str, Any]) -> ModuleType | str:
        extension = self._language.instrument(_extension(arguments, self._inline_sources))
        self._inline_sources.clear()
        # A call inside forward repeats, and torch too builds only once.
        key = repr(extension)
        if key not in self._loaded:
            self._loaded[key] = self._load(extension)
        return self._loaded[key]

    def _load(self, extension: Extension) -> ModuleType | str:
        built = request_build(self._channel, extension)
        self._channel.send(Loading(done=False))
        library = Path(tempfile.mkdtemp(), f"{extension.name}.so")
        library.write_bytes(built.blob)
        module = load_library(
            library, extension.name, extension.is_python_module, Path(built.prebuilt)
        )
        self._language.adopt(self._session, module, library)
        if extension.is_python_module:
            # Damage to the file would reach the code that is mapped from it.
            library.unlink(missing_ok=True)
        self._channel.send(Loading(done=True))
        return module


def request_build(channel: Channel, extension: Extension) -> BuildResult:
    built = channel.ask(Build(extension))
    if built.failure:
        raise BuildError(f"Error building extension '{extension.name}': {built.log}")
    return built


def _extension(given: Mapping[str, Any], inline: Mapping[Path, str]) -> Extension:
    sources = [Path(source) for source in given["sources"]]
    includes = [Path(folder).absolute() for folder in given["extra_include_paths"] or []]
    # The compiler has a folder of its own, so headers that the candidate wrote travel with it.
    own = [folder for folder in includes if folder.is_relative_to(tempfile.gettempdir())]
    headers = [
        path
        for folder in [*own, *(source.parent for source in sources)]
        for path in sorted(folder.glob("*"))
        if path.suffix in _HEADER_SUFFIXES
    ]
    with_cuda = given["with_cuda"]
    if with_cuda is None:
        with_cuda = any(source.suffix in (".cu", ".cuh") for source in sources)
    with_sycl = given["with_sycl"] or any(source.suffix == ".sycl" for source in sources)
    return Extension(
        name=str(given["name"]),
        files={path.name: inline.get(path) or path.read_text() for path in [*sources, *headers]},
        cflags=_flags(given["extra_cflags"]),
        cuda_cflags=_flags(given["extra_cuda_cflags"]),
        sycl_cflags=_flags(given["extra_sycl_cflags"]),
        ldflags=_flags(given["extra_ldflags"]),
        include_paths=["." if folder in own else str(folder) for folder in includes],
        with_cuda=bool(with_cuda),
        with_sycl=bool(with_sycl),
        is_python_module=bool(given["is_python_module"]),
        cuda_arch_list=os.environ.get("TORCH_CUDA_ARCH_LIST", ""),
    )


def _flags(values: Any) -> list[str]:
    return [flag.strip() for flag in values or []]
