"""Untraced operators and tensors: what torch's dispatcher does not show of a watched call."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kbharness.candidate.attribution.watch import LIBRARY_NAMESPACES
from kbharness.compat import dispatch
from kbharness.languages import Watcher


def live_tensors() -> list[torch.Tensor]:
    """Every tensor in this process, including those made by other threads or untraced code."""
    return [item for item in gc.get_objects() if type(item) is torch.Tensor]


class RegisteredOperators(TorchFunctionMode):
    """Reports each call of an operator that an extension registered as a launch.

    The dispatcher may decompose such an operator before an `OperatorMode` sees it.
    """

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher = watcher

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not _is_from_an_extension(func):
            return func(*args, **(kwargs or {}))
        self._watcher.enter_own(str(func))
        try:
            return func(*args, **(kwargs or {}))
        finally:
            self._watcher.exit_own()


def _is_from_an_extension(function: object) -> bool:
    namespace = dispatch.operator_namespace(function)
    if namespace is None or namespace in LIBRARY_NAMESPACES:
        return False
    return not dispatch.is_implemented_in_python(namespace)
