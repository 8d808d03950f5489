"""What a build is asked for."""

from dataclasses import dataclass, field

# Ends the name of a source file that is only included by another, so that it is not compiled.
INCLUDED = ".included"


@dataclass(frozen=True)
class Extension:
    """One `load_inline` or `load` call, after torch has assembled its source files."""

    name: str
    # Path to text, such as main.cpp and src/relu.cu. Headers are written but not compiled.
    files: dict[str, str]
    cflags: list[str] = field(default_factory=list)
    cuda_cflags: list[str] = field(default_factory=list)
    sycl_cflags: list[str] = field(default_factory=list)
    ldflags: list[str] = field(default_factory=list)
    include_paths: list[str] = field(default_factory=list)
    with_cuda: bool = False
    with_sycl: bool = False
    is_python_module: bool = True
    # Whether its language builds it, with a vendor's tools.
    is_project: bool = False
    # The value of TORCH_CUDA_ARCH_LIST, so that building never asks the device.
    cuda_arch_list: str = ""
