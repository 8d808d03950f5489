"""Turns an extension into a shared library, and a library into a module."""

import ctypes
import importlib.machinery
import importlib.util
import itertools
from pathlib import Path
from types import ModuleType

import torch

from kbharness.build.extension import Built, Extension
from kbharness.build.fast.prebuilt import RUNTIME
from kbharness.build.fast.steps import build_fast
from kbharness.build.integrity import InputsChanged
from kbharness.build.stock import UnknownArchitecture, build_stock

_loads = itertools.count()


def compile_extension(
    extension: Extension, workdir: Path, prebuilt: Path, fast: bool = True, parallel: bool = False
) -> Built:
    """Builds under `workdir`. Changes `os.environ`, so call it in a process of its own.

    Raises InputsChanged if something else touched the build's files.
    """
    try:
        built = build_fast(extension, workdir / "fast", prebuilt, parallel) if fast else None
        if not isinstance(built, Built):
            built = build_stock(extension, workdir / "stock", built.suspect if built else "")
    except UnknownArchitecture as error:
        return Built(None, f"error: {error}", "fast" if fast else "stock")
    for name, text in extension.files.items():
        if (workdir / built.route / name).read_bytes() != text.encode():
            raise InputsChanged(name)
    return built


def load_library(
    library: Path, name: str, is_python_module: bool, prebuilt: Path
) -> ModuleType | str:
    """Loads a library from either route, and returns what `load_inline` would."""
    # A fast library names the runtime without a path, and so finds this copy.
    ctypes.CDLL(str(prebuilt / RUNTIME))
    if not is_python_module:
        torch.ops.load_library(str(library))
        return str(library)
    # pybind11 hands back the module that it last made under a name, so each load gets its own.
    unique = f"kbharness_extension_{next(_loads)}.{name}"
    loader = importlib.machinery.ExtensionFileLoader(unique, str(library))
    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(unique, loader, origin=str(library))
    )
    loader.exec_module(module)
    module.__name__ = name
    return module
