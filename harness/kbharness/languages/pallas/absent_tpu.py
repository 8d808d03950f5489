"""As much of torch_xla, and of a TPU, as answers ask for where there is neither."""

# mypy: allow-untyped-calls

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import torch
from torch.overrides import TorchFunctionMode

from kbharness.compat.jax import describe_cpu_as_tpu
from kbharness.languages.base.redirection import redirect


def pretend(precompiling: bool) -> None:
    stand_in = "meta" if precompiling else "cpu"
    jax.config.update("jax_platforms", "cpu")
    describe_cpu_as_tpu()
    _install_modules(torch.device(stand_in))
    redirect("xla", stand_in, {})
    if precompiling:
        TorchFunctionMode.__enter__(_ZerosOnHost())


def _install_modules(place: torch.device) -> None:
    def device(*_: Any, **__: Any) -> torch.device:
        return place

    def nothing(*_: Any, **__: Any) -> None:
        pass

    contents: dict[str, dict[str, Any]] = {
        "": {"device": device, "sync": nothing},
        ".core": {},
        ".core.xla_model": {"xla_device": device, "mark_step": nothing, "wait_device_ops": nothing},
        ".runtime": {"device_type": lambda: "TPU"},
        ".experimental": {},
        ".experimental.custom_kernel": {"jax_import_guard": nothing},
    }
    for suffix, names in contents.items():
        module = sys.modules[f"torch_xla{suffix}"] = ModuleType(f"torch_xla{suffix}")
        vars(module).update(names, __path__=[])
        if suffix:
            parent, _, name = module.__name__.rpartition(".")
            setattr(sys.modules[parent], name, module)


class _ZerosOnHost(TorchFunctionMode):
    """Lets an answer that converts tensors itself reach its kernels while precompiling."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        reads = (torch.Tensor.cpu, torch.Tensor.numpy, torch.Tensor.__array__)
        if func in reads and args[0].is_meta:
            args = (torch.zeros((), dtype=args[0].dtype, device="cpu").expand(args[0].shape),)
        return func(*args, **(kwargs or {}))
