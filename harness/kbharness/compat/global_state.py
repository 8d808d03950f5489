"""Notices when a task has changed state that the whole process shares."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch

# Packages whose functions and classes later tasks, or the judge itself, depend on.
_PACKAGES = {
    "builtins",
    "kbharness",
    "math",
    "numpy",
    "os",
    "random",
    "statistics",
    "time",
    "torch",
}
# Functions of `torch._C` that read a backend's setting. Each release has a few more or fewer.
_BACKEND_GETTERS = (
    *("_get_cudnn_enabled", "_get_cudnn_benchmark", "_get_cudnn_deterministic"),
    *("_get_cudnn_allow_tf32", "_get_cublas_allow_tf32", "_get_float32_matmul_precision"),
    *("_get_cublas_allow_fp16_reduced_precision_reduction", "_get_cublas_allow_fp16_accumulation"),
    *("_get_cublas_allow_bf16_reduced_precision_reduction", "_get_linalg_preferred_backend"),
    *("_get_mkldnn_enabled", "_get_mkldnn_deterministic", "_get_nnpack_enabled"),
    *("_get_flash_sdp_enabled", "_get_mem_efficient_sdp_enabled", "_get_math_sdp_enabled"),
    *("_get_cudnn_sdp_enabled", "_get_deterministic_algorithms", "_get_warnAlways"),
    *("_len_torch_function_stack", "_len_torch_dispatch_stack"),
)
_DENORMAL = 1e-310


class GlobalState:
    """A snapshot of torch's settings, of the process's, and of the libraries' own code.

    It catches what honest tasks do, such as setting the default dtype or patching a layer. It is
    no defence against a hostile task, which must not share a process at all.
    """

    def __init__(self) -> None:
        self._settings = dict(_settings())
        modules = [
            module
            for name, module in list(sys.modules.items())
            if module and name.partition(".")[0] in _PACKAGES
        ]
        # Each namespace, with the entries that it must keep. A module may gain entries, as
        # submodules are imported, and may rebind variables, but not functions or classes.
        self._modules = [
            (module, {name: value for name, value in vars(module).items() if callable(value)})
            for module in modules
        ]
        classes = {torch.Tensor, torch.nn.Parameter, *_with_subclasses(torch.nn.Module)}
        self._classes = [(kind, dict(vars(kind))) for kind in classes]

    def first_change(self) -> str | None:
        """The name of something that is no longer as it was, if there is any."""
        for name, value in _settings():
            if value != self._settings.get(name):
                return name
        for module, kept in self._modules:
            if not _holds(vars(module), kept):
                return f"the module {module.__name__}"
        for kind, kept in self._classes:
            # A new method hides one that was inherited.
            added = (value for name, value in vars(kind).items() if name not in kept)
            if not _holds(vars(kind), kept) or any(hasattr(value, "__get__") for value in added):
                return f"the class {kind.__name__}"
        return None


def _holds(namespace: Any, entries: dict[str, Any]) -> bool:
    # This compares by identity first. Only a replaced entry is asked whether it is equal.
    with suppress(Exception):
        return bool(entries.items() <= namespace.items())
    return False


def _with_subclasses(kind: type) -> Iterator[type]:
    yield kind
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        yield from _with_subclasses(subclass)


def _settings() -> Iterator[tuple[str, object]]:
    hooks = torch.nn.modules.module
    readers: dict[str, Callable[[], object]] = {
        "the default dtype": torch.get_default_dtype,
        "the default device": torch.get_default_device,
        "gradient mode": lambda: (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "anomaly detection": torch.is_anomaly_enabled,
        "autocast": lambda: [torch.is_autocast_enabled(kind) for kind in ("cpu", "cuda")],
        "the number of threads": lambda: (torch.get_num_threads(), threading.active_count()),
        "flushing of denormals": lambda: _DENORMAL * 0.5 > 0,
        "attention's fast path": torch.backends.mha.get_fastpath_enabled,
        "float32 precision": lambda: [
            getattr(backend, "fp32_precision", None)
            for backend in (torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn)
        ],
        "the current stream": lambda: torch.cuda.is_initialized() and torch.cuda.current_stream(),
        "global module hooks": lambda: [
            len(table)
            for name, table in vars(hooks).items()
            if name.startswith("_global_") and isinstance(table, dict)
        ],
        "registered operators": lambda: {
            entry for entry in torch.library._impls if not entry.endswith("/Meta")
        },
        "numpy's error handling": np.geterr,
        "the environment": lambda: dict(os.environ),
        "the working folder": os.getcwd,
        "the import path": lambda: list(sys.path),
        "the recursion limit": sys.getrecursionlimit,
        "tracing": lambda: (sys.gettrace(), sys.getprofile()),
    }
    readers |= {
        name: getattr(torch._C, name) for name in _BACKEND_GETTERS if hasattr(torch._C, name)
    }
    for name, read in readers.items():
        try:
            yield name, read()
        except Exception as error:
            # torch refuses to read some settings once they have been set in two different ways.
            yield name, type(error)
