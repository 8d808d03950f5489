"""Programs that are known to be good. If one fails to build, the toolchain is at fault."""

from kbharness.build.extension import Extension

# It runs the compiler, the assembler and the linker, and reads no header.
BARE = Extension("control", {"main.cpp": "int control() { return 0; }\n"})

_BINDING = """#include <torch/extension.h>
torch::Tensor control(torch::Tensor x) { return torch::empty_like(x); }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("control", &control); }
"""
# The stock build would spend a quarter of a minute on all of torch's headers.
_FEW_HEADERS = "#include <Python.h>\n#include <c10/core/Device.h>\n"
_CUDA = "#include <cuda_runtime.h>\n__global__ void kernel(float* x) { *x = 0; }\n"
_SYCL = """#include <sycl/sycl.hpp>
void launch(sycl::queue& queue) { queue.single_task<class control_kernel>([] {}); }
"""


def control(
    route: str, with_cuda: bool = False, with_sycl: bool = False, architecture: str = ""
) -> Extension:
    """A program that needs the same compilers and headers as an answer of this kind."""
    files = {"main.cpp": _BINDING if route == "fast" else _FEW_HEADERS}
    tensors = "#include <torch/types.h>\n" if route == "fast" else ""
    if with_cuda:
        files["cuda.cu"] = tensors + _CUDA
    if with_sycl:
        files["sycl.sycl"] = tensors + _SYCL
    return Extension(
        "control", files, with_cuda=with_cuda, with_sycl=with_sycl, cuda_arch_list=architecture
    )
