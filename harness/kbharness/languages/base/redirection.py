"""Lets an answer that insists on its device run where there is none."""

from collections.abc import Callable, Mapping
from typing import Any


def redirect(device_type: str, stand_in: str, answers: Mapping[str, Any]) -> None:
    """Make this process take tensors on `stand_in` for ones on `device_type`.

    `answers` are what the functions of torch's module for that device are to return.
    """
    import torch
    from torch.overrides import TorchFunctionMode

    shortcut = getattr(torch.Tensor, device_type, None)

    def moved(value: Any) -> Any:
        named = isinstance(value, str | torch.device)
        return stand_in if named and str(value).partition(":")[0] == device_type else value

    class Redirect(TorchFunctionMode):
        def __torch_function__(
            self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if func is shortcut:
                return args[0].to(stand_in)
            options = {name: moved(value) for name, value in (kwargs or {}).items()}
            return func(*(map(moved, args) if func is torch.Tensor.to else args), **options)

    for name, answer in answers.items():
        setattr(getattr(torch, device_type), name, lambda *_, answer=answer, **__: answer)
    setattr(torch.Tensor, f"is_{device_type}", property(lambda _: True))
    TorchFunctionMode.__enter__(Redirect())
