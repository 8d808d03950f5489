"""What torch's dispatcher does not show of a watched call."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kbharness.languages import Watcher


def live_tensors() -> list[torch.Tensor]:
    """Also those that another thread made, or code that had switched the watch off."""
    return [item for item in gc.get_objects() if type(item) is torch.Tensor]


class RegisteredOperators(TorchFunctionMode):
    """Reports operators that an extension registered, which may dissolve before dispatch."""

    def __init__(self, watcher: Watcher, library_namespaces: tuple[str, ...]) -> None:
        super().__init__()
        self._watcher = watcher
        self._library_namespaces = library_namespaces

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not self._is_from_an_extension(getattr(func, "overloadpacket", func)):
            return func(*args, **(kwargs or {}))
        self._watcher.enter_own()
        try:
            return func(*args, **(kwargs or {}))
        finally:
            self._watcher.exit_own()

    def _is_from_an_extension(self, func: object) -> bool:
        if not isinstance(func, torch._ops.OpOverloadPacket):
            return False
        namespace = func._qualified_op_name.partition("::")[0]
        in_python = any(entry.startswith(f"{namespace}/") for entry in torch.library._impls)
        return not in_python and namespace not in self._library_namespaces
