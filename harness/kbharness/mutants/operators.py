"""Runs a forward pass with each of torch's operators handed to a function that may change it."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kbharness.compat.dispatch import OperatorMode, named_arguments, written_arguments
from kbharness.formats.mutants import Site

# Each device has its own operators for these, so each is handed over whole.
_RECURRENT = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)


@dataclass(frozen=True)
class Operation:
    """One call of an operator, which has not run yet."""

    site: Site
    func: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        """The same for an operator and its in-place form."""
        return self.site.operator.removesuffix("_")

    @property
    def is_recurrent_layer(self) -> bool:
        return not self.site.operator

    @property
    def is_in_place(self) -> bool:
        return bool(written_arguments(self.func, self.args, self.kwargs))

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return named_arguments(self.func, self.args, self.kwargs)

    def run(self, /, **replaced: Any) -> Any:
        """The result, with the arguments of these names replaced."""
        if not replaced:
            return self.func(*self.args, **self.kwargs)
        names = zip(self.arguments, self.args, strict=False)
        return self.func(
            *(replaced.get(name, value) for name, value in names),
            **{name: replaced.get(name, value) for name, value in self.kwargs.items()},
        )


Rewrite = Callable[[Operation], Any]


@contextmanager
def rewriting(rewrite: Rewrite) -> Iterator[None]:
    """Inside this block, `rewrite` is called in place of each operator and recurrent layer."""
    functions = _Functions(rewrite)
    with functions, _Operators(functions):
        yield


class _Functions(TorchFunctionMode):
    """Knows which of torch's functions is running, and so gives each operator its site."""

    def __init__(self, rewrite: Rewrite) -> None:
        super().__init__()
        self._rewrite = rewrite
        self._running = ""
        self._is_in_layer = False
        self._counts: Counter[tuple[str, str]] = Counter()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outer = self._running
        self._running = outer or getattr(func, "__name__", "").strip("_")
        try:
            # The other signature is for packed sequences.
            if func in _RECURRENT and isinstance(args[3], bool):
                self._is_in_layer = True
                return self.hand_over("", func, args, kwargs)
            return func(*args, **(kwargs or {}))
        finally:
            self._running = outer
            self._is_in_layer &= bool(outer)

    def hand_over(self, operator: str, func: Any, args: Any, kwargs: Any) -> Any:
        if operator and self._is_in_layer:
            return func(*args, **(kwargs or {}))
        pair = self._running, operator
        self._counts[pair] += 1
        return self._rewrite(Operation(Site(*pair, self._counts[pair]), func, args, kwargs or {}))


class _Operators(OperatorMode):
    def __init__(self, functions: _Functions) -> None:
        super().__init__()
        self._functions = functions

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._functions.hand_over(func.overloadpacket.__name__, func, args, kwargs)
