"""C++ through `load_inline`. Whatever an extension does outside torch's operators is its own."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from types import BuiltinFunctionType, ModuleType
from typing import Any

from kbharness.languages.base import LANGUAGES, Language, Session


@LANGUAGES.register
class Cpp(Language):
    """C++ for the CPU. Each call of an extension's function counts as a launch of its kernel."""

    name = "cpp"
    platforms = ("cpu",)
    marker = r"\bload_inline\b|\bcpp_extension\b"
    host_code_is_own = True

    def adopt(self, session: Session, module: ModuleType | str, library: Path) -> None:
        if isinstance(module, str):
            return
        for name, value in list(vars(module).items()):
            if isinstance(value, BuiltinFunctionType):
                setattr(module, name, _reported(session, value))
            elif isinstance(value, type) and not issubclass(value, BaseException):
                for method in [key for key in vars(value) if key == "__call__" or key[0] != "_"]:
                    if type(vars(value)[method]).__name__ == "instancemethod":
                        setattr(value, method, _reported(session, getattr(value, method)))


def _reported(session: Session, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if session.watcher is None:
            return function(*args, **kwargs)
        with session.own_code(function.__name__):
            return function(*args, **kwargs)

    return call
