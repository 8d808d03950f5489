"""Replaces a library's functions by name, without importing a library that is not in use."""

import importlib
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import reduce, wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Takes a function, and returns what replaces it.
Wrapper = Callable[[Callable[..., Any]], Callable[..., Any]]


def wrap(name: str, wrapper: Wrapper) -> None:
    """`name` is "module:function" or "module:Class.method". The module is imported now."""
    module, _, path = name.partition(":")
    _wrap_in(importlib.import_module(module), path, wrapper)


def wrap_on_import(name: str, wrapper: Wrapper) -> None:
    """The same, once something else imports the module. A release without the name is let be."""
    module, _, path = name.partition(":")

    def patch(imported: ModuleType) -> None:
        with suppress(AttributeError):
            _wrap_in(imported, path, wrapper)

    if imported := sys.modules.get(module):
        patch(imported)
        return
    _FINDER.patches[module].append(patch)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def _wrap_in(module: ModuleType, path: str, wrapper: Wrapper) -> None:
    *owners, attribute = path.split(".")
    owner = reduce(getattr, owners, module)
    original = getattr(owner, attribute)
    setattr(owner, attribute, wraps(original)(wrapper(original)))


class _PatchingFinder:
    """Leaves finding to the other finders, and patches a module after its code has run."""

    def __init__(self) -> None:
        self.patches: dict[str, list[Callable[[ModuleType], None]]] = defaultdict(list)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self.patches:
            return None
        found = (other.find_spec(name, path, target) for other in sys.meta_path if other != self)
        spec = next(filter(None, found), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                for patch in self.patches[name]:
                    patch(module)

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


_FINDER = _PatchingFinder()
