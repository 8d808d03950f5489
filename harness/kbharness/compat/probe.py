"""Checks, as the harness starts, that each library still has the private names that we use.

Without this, a name that a new release has dropped would fail inside a candidate's process, and
be taken for the answer's fault. The names decide, not the version: a release outside the
supported range is used if it has them all.
"""

import importlib.util
import inspect
import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass

from kbharness.compat import devices, jax, operators, triton
from kbharness.errors import UserError

SUPPORTED = {"torch": "2.9 to 2.13", "triton": "3.6 to 3.7", "jax": "0.7.1 to 0.10"}
# What we read of a call of `load_inline` or `load`.
BUILD_ARGUMENTS = (
    *("name", "sources", "extra_cflags", "extra_cuda_cflags", "extra_sycl_cflags"),
    *("extra_ldflags", "extra_include_paths", "with_cuda", "with_sycl", "is_python_module"),
)


@dataclass(frozen=True)
class Need:
    """A name that we use, as "module:attribute", and the parameters that it must have."""

    name: str
    parameters: tuple[str, ...] = ()
    # If we call it: the other parameters that we can fill. Any further one needs a default.
    may_require: tuple[str, ...] | None = None


_EXTENSION = "torch.utils.cpp_extension"
_TORCH = (
    Need("torch.utils._python_dispatch:TorchDispatchMode"),
    Need("torch.utils._python_dispatch:_disable_current_modes", (), ()),
    Need("torch.utils._pytree:tree_map"),
    Need("torch.utils._pytree:tree_leaves_with_path"),
    Need("torch.utils._pytree:keystr"),
    Need("torch._C:DisableTorchFunction"),
    Need("torch._C:_len_torch_dispatch_stack"),
    Need("torch._C:_DisableTorchDispatch"),
    Need("torch._C:_dispatch_key_parse"),
    Need("torch._C:DispatchKeySet"),
    Need("torch._ops:OpOverloadPacket"),
    Need("torch:ops.aten.add._qualified_op_name"),
    Need("torch:ops.aten.add.Tensor._overloadname"),
    Need("torch:ops.aten.add.Tensor._schema.arguments"),
    Need("torch:ops.aten.add.Tensor.redispatch"),
    *(Need(f"torch:ops.aten.{name}") for name in operators.ALL),
    Need("torch.library:_impls"),
    Need("torch:_scaled_mm"),
    Need("torch:_sample_dirichlet"),
    Need("torch:_standard_gamma"),
    Need("torch.autograd:Variable._execution_engine.run_backward"),
    Need("torch:Tensor._version"),
    Need("torch.nn.modules.batchnorm:_NormBase"),
    Need(f"torch.cuda:{devices.LAZY_INIT}"),
    Need(f"torch.xpu:{devices.LAZY_INIT}"),
    Need("torch.xpu:_is_compiled", (), ()),
    Need(f"{_EXTENSION}:_get_cuda_arch_flags"),
    Need(f"{_EXTENSION}:_maybe_write"),
    Need(f"{_EXTENSION}:_jit_compile", BUILD_ARGUMENTS),
    Need(f"{_EXTENSION}:_check_and_build_extension_h_precompiler_headers"),
    Need(f"{_EXTENSION}:_find_sycl_home", (), ()),
    Need(
        f"{_EXTENSION}:_prepare_ldflags",
        ("extra_ldflags", "with_cuda", "verbose", "is_standalone"),
        ("with_sycl",),
    ),
    Need(
        f"{_EXTENSION}:_write_ninja_file_to_build_library",
        ("path", *BUILD_ARGUMENTS[:-1], "is_standalone"),
        (),
    ),
)
_TRITON = (
    Need("triton.runtime.jit:JITFunction.run", ("grid", "warmup")),
    Need("triton.runtime.jit:JITFunction._do_compile"),
    Need("triton.runtime.driver:driver.set_active"),
    Need("triton.backends.compiler:GPUTarget"),
    Need("triton.runtime.driver:_create_driver"),
    Need("triton.compiler.compiler:compile"),
    Need("triton.compiler.compiler:CompiledKernel.run.fget"),
    Need("triton.compiler.compiler:CompiledKernel._init_handles"),
    Need("triton.compiler.errors:CompilationError"),
    Need("triton.runtime.errors:OutOfResources"),
    Need("triton.runtime.errors:PTXASError"),
    Need("triton.runtime.cache:triton_key", (), ()),
)
_TRITON_ON_GPU = (
    Need("triton.knobs:cache.scope"),
    Need("triton.backends.nvidia.driver:CudaUtils"),
    Need("triton.backends.nvidia.driver:CudaDriver.get_benchmarker"),
    Need("triton.backends.nvidia.driver:CudaLauncher", ("src", "metadata"), ()),
)
_INTERPRETER = "triton.runtime.interpreter"
_TRITON_INTERPRETER = (
    Need(f"{_INTERPRETER}:interpreter_builder"),
    Need(f"{_INTERPRETER}:InterpreterOptions", ("sanitize_overflow",), ()),
    Need(f"{_INTERPRETER}:ReduceOps", ("axis", "combine_fn", "keep_dims"), ()),
    Need(f"{_INTERPRETER}:TensorHandle", ("data", "dtype"), ()),
    Need(f"{_INTERPRETER}:_LangPatchScope.set_attr"),
    Need(f"{_INTERPRETER}:_get_np_dtype"),
    Need(f"{_INTERPRETER}:_implicit_cvt"),
    Need(f"{_INTERPRETER}:_patch_lang"),
    Need("triton.language.semantic:TritonSemantic"),
    Need("triton.language.standard:_sum_combine"),
    Need("triton.language.standard:_elementwise_max"),
    Need("triton.language.standard:_elementwise_min"),
    Need("triton.runtime.jit:JITFunction.get_capture_scope"),
    Need("triton.runtime.jit:JITFunction.is_gluon"),
)
_PALLAS = (Need("jax.experimental.pallas:pallas_call", ("interpret",)),)
_PALLAS_INTERPRETER = Need("jax.experimental.pallas.tpu:InterpretParams")
_TPU_INFO = (
    Need(f"{jax.TPU_INFO}:get_tpu_info_for_chip"),
    Need(f"{jax.TPU_INFO}:ChipVersion.TPU_V5E"),
    Need(f"{jax.TPU_INFO}:registry"),
)


def require_torch() -> None:
    """Raises UserError if we cannot drive the installed torch. Opens no device."""
    import torch

    needs = list(_TORCH)
    if torch.version.cuda:
        needs.append(Need(devices.CUDA_SYNCHRONIZE))
    missing = _missing(needs)
    tables = vars(torch.nn.Module())
    missing += [f"torch.nn.Module.{t}" for t in ("_parameters", "_buffers") if t not in tables]
    # Importing it would take a second, and import Triton.
    missing += [] if importlib.util.find_spec("torch._dynamo") else ["torch._dynamo"]
    _refuse("torch", torch.__version__, missing)


def require_triton(emulated: bool) -> None:
    """Raises UserError if we cannot drive the installed Triton. Opens no device."""
    on_device = _TRITON_ON_GPU if triton.has_back_end("nvidia") else ()
    needs = [*_TRITON, *(_TRITON_INTERPRETER if emulated else on_device)]
    _refuse("triton", importlib.import_module("triton").__version__, _missing(needs))


def require_jax(emulated: bool) -> None:
    """Raises UserError if we cannot drive the installed JAX. Opens no device."""
    needs = [*_PALLAS, *([_PALLAS_INTERPRETER] if emulated else [])]
    needs += _TPU_INFO if jax.asks_which_tpu() else ()
    _refuse("jax", importlib.import_module("jax").__version__, _missing(needs))


def _refuse(library: str, version: str, missing: list[str]) -> None:
    if missing:
        raise UserError(
            f"kbctl cannot drive {library} {version}, which lacks {'; '.join(missing)}. "
            f"Install a supported release: {library} {SUPPORTED[library]}."
        )


def _missing(needs: Iterable[Need]) -> list[str]:
    return [found.replace(":", ".") for found in map(_lack, needs) if found]


def _lack(need: Need) -> str | None:
    try:
        value = pkgutil.resolve_name(need.name)
    except (ImportError, AttributeError):
        return need.name
    if not need.parameters and need.may_require is None:
        return None
    parameters = inspect.signature(value).parameters
    if need.may_require is not None:
        for name, parameter in parameters.items():
            variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            required = parameter.default is parameter.empty and not variadic
            if required and name not in need.parameters + need.may_require:
                return f"a default for the parameter {name} of {need.name}"
    absent = sorted(set(need.parameters).difference(parameters))
    return f"the parameter {', '.join(absent)} of {need.name}" if absent else None
