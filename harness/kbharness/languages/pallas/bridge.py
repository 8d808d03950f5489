"""`make_kernel_from_pallas`: calls a JAX function on torch's tensors.

torch_xla's own runs only the function's first kernel, on the raw arguments, and drops whatever
surrounds it. This one runs the whole function, on a TPU and without one.
"""

# mypy: allow-untyped-calls

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

from kbharness.compat.dispatch import operator_modes_off
from kbharness.languages.base import BeyondEmulator, CodeRejected, Session

Runner = Callable[[list[torch.Tensor]], list[torch.Tensor]]

# JAX has no 64-bit types unless asked, and a TPU has none at all.
_NARROWED = {torch.int64: torch.int32, torch.float64: torch.float32}


def take_over(session: Session) -> None:
    def make_kernel_from_pallas(
        kernel: Callable[..., Any], output_shape_dtype_fn: Callable[..., Any]
    ) -> Callable[..., Any]:
        return _Kernel(session, kernel, output_shape_dtype_fn).call

    module = importlib.import_module("torch_xla.experimental.custom_kernel")
    vars(module)["make_kernel_from_pallas"] = make_kernel_from_pallas


class _Kernel:
    def __init__(
        self, session: Session, function: Callable[..., Any], declare: Callable[..., Any]
    ) -> None:
        self._session = session
        self._function = function
        self._declare = declare
        self._runners: dict[str, Runner] = {}

    def call(
        self, *args: Any, static_argnums: Any = None, static_argnames: Any = None, **kwargs: Any
    ) -> Any:
        """Every argument that is not a tensor is static, named so or not."""
        given = [arg for arg in args if torch.is_tensor(arg)]
        tensors = [tensor.to(_NARROWED.get(tensor.dtype, tensor.dtype)) for tensor in given]
        outline = [(arg.shape, arg.dtype) if torch.is_tensor(arg) else arg for arg in args]
        key = repr((outline, kwargs))
        # Launches are reported while a function is traced, so a watched call traces it anew.
        runners = {} if self._session.watcher else self._runners
        if key not in runners:
            runners[key] = self._prepare(args, kwargs, tensors)
        with operator_modes_off():
            outputs = runners[key](tensors)
        outputs = _as_declared(outputs, self._declare(*args))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _prepare(
        self, args: Sequence[Any], kwargs: dict[str, Any], tensors: list[torch.Tensor]
    ) -> Runner:
        def function(*arrays: Any) -> list[Any]:
            rest = iter(arrays)
            filled = [next(rest) if torch.is_tensor(arg) else arg for arg in args]
            return jax.tree.leaves(self._function(*filled, **kwargs))

        shapes = [jax.ShapeDtypeStruct(tensor.shape, _jax_type(tensor)) for tensor in tensors]
        with self._session.compiling():
            try:
                traced = jax.jit(function, keep_unused=True).trace(*shapes)
            except BeyondEmulator:
                raise
            except Exception as error:
                raise CodeRejected(f"{type(error).__name__}: {error}") from error
            if self._session.rehearsal:
                return lambda _: [_without_data(output) for output in traced.out_info]
            return (_on_host if self._session.emulated else _on_xla)(traced.lower())


def _on_host(lowered: Any) -> Runner:
    compiled = lowered.compile()

    def run(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        # As bytes, since numpy and torch do not share bfloat16.
        arrays = [
            tensor.detach().reshape(-1).contiguous().view(torch.uint8).numpy()
            .view(_jax_type(tensor)).reshape(tensor.shape)
            for tensor in tensors
        ]  # fmt: skip
        return [
            torch.from_numpy(np.array(output).reshape(-1).view(np.uint8))
            .view(getattr(torch, output.dtype.name))
            .reshape(output.shape)
            for output in compiled(*arrays)
        ]

    return run


def _on_xla(lowered: Any) -> Runner:
    """One more node in torch_xla's lazy graph."""
    xla_builder = importlib.import_module("torch_xla.core.xla_builder")
    proto = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
    computation = xla_builder.computation_from_module_proto("pallas", proto)
    runner: Runner = xla_builder.xla_computation_as_func(computation, "pallas")
    return runner


def _as_declared(outputs: list[torch.Tensor], declared: Any) -> list[torch.Tensor]:
    if not isinstance(declared, list):
        raise TypeError("The output_shape_dtype_fn should return a list.")
    found = [(tuple(output.shape), output.dtype) for output in outputs]
    if found != [(tuple(shape), _NARROWED.get(dtype, dtype)) for shape, dtype in declared]:
        raise ValueError(f"The kernel returns {found}, but output_shape_dtype_fn says {declared}.")
    return [output.to(dtype) for output, (_, dtype) in zip(outputs, declared, strict=True)]


def _jax_type(tensor: torch.Tensor) -> Any:
    return jnp.dtype(str(tensor.dtype).removeprefix("torch."))


def _without_data(output: Any) -> torch.Tensor:
    return torch.empty(output.shape, dtype=getattr(torch, output.dtype.name), device="meta")
