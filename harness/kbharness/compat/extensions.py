"""The inside of `torch.utils.cpp_extension`: how it builds, and where to take a build over."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from torch.utils import cpp_extension


def take_over_builds(build: Callable[[Mapping[str, Any]], ModuleType | str]) -> None:
    """Have `load_inline` and `load` end in `build`, once torch has assembled the sources.

    It is given the arguments that `probe.BUILD_ARGUMENTS` names.
    """
    signature = inspect.signature(cpp_extension._jit_compile)

    def jit_compile(*args: Any, **kwargs: Any) -> ModuleType | str:
        return build(signature.bind(*args, **kwargs).arguments)

    cpp_extension._jit_compile = jit_compile
    cpp_extension.remove_extension_h_precompiler_headers = lambda: None
    cpp_extension._check_and_build_extension_h_precompiler_headers = lambda *_: None


def find_sycl_again() -> None:
    """torch looks for the SYCL toolkit on import, and then only if it was built for XPU."""
    cpp_extension.SYCL_HOME = cpp_extension._find_sycl_home()


def architecture_refusal(cuda_cflags: list[str]) -> str | None:
    """Why torch refuses TORCH_CUDA_ARCH_LIST, if it does. Flags that name a target overrule it."""
    try:
        cpp_extension._get_cuda_arch_flags(cuda_cflags)
    except ValueError as error:
        return str(error)
    return None


def linker_flags(with_cuda: bool, with_sycl: bool) -> list[str]:
    """What torch links every extension with. Folders in them are not quoted."""
    options = {"with_cuda": with_cuda, "verbose": False, "is_standalone": False}
    # Older releases, which vendors' adapters pin, have no such parameter.
    if "with_sycl" in inspect.signature(cpp_extension._prepare_ldflags).parameters:
        options["with_sycl"] = with_sycl
    return list(cpp_extension._prepare_ldflags([], **options))


def write_ninja_file(
    path: Path,
    name: str,
    sources: list[Path],
    *,
    cflags: list[str],
    cuda_cflags: list[str],
    sycl_cflags: list[str],
    ldflags: list[str],
    include_paths: list[str],
    with_cuda: bool,
    with_sycl: bool,
) -> None:
    """Write the `build.ninja` that torch would write for an extension."""
    cpp_extension._write_ninja_file_to_build_library(
        path=str(path),
        name=name,
        sources=list(map(str, sources)),
        extra_cflags=cflags,
        extra_cuda_cflags=cuda_cflags,
        extra_sycl_cflags=sycl_cflags,
        extra_ldflags=ldflags,
        extra_include_paths=include_paths,
        with_cuda=with_cuda,
        with_sycl=with_sycl,
        is_standalone=False,
    )
