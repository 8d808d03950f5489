"""Which answers the fast path decides alone, and which it leaves to the stock build."""

import ctypes
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
import torch

from kbharness.build.compiler import compile_extension, load_library
from kbharness.build.extension import Built, Extension
from kbharness.build.fast import nvcc
from kbharness.build.fast.steps import Undecided, build_fast

Inline = Callable[..., Extension]

# The source of `f`, and what the compiler says of it on either route.
ERRORS = {
    "syntax": ("int f() { return 1 }", "expected ';'"),
    "undeclared_variable": ("int f() { return batch_size; }", "'batch_size' was not declared"),
    "undeclared_function": ("int g();", "'f' was not declared"),
    "launch_in_cpp": ("void k(); void f() { k<<<1, 1>>>(); }", "expected primary-expression"),
    "missing_header": ("#include <torch/nothing.h>\nvoid f();", "No such file or directory"),
    "invented_method": ("void f(torch::Tensor x) { x.swish(); }", "no member named 'swish'"),
    "invented_function": ("void f(torch::Tensor x) { torch::swish(x); }", "not a member of"),
    "wrong_arguments": ("void f(torch::Tensor x) { torch::matmul(x); }", "too few arguments"),
    "forgotten_include": ("void f() { at::cuda::getCurrentCUDAStream(); }", "not a member of"),
    "wrong_options": ("void f() { torch::nn::functional::PadFuncOptions(); }", "no matching"),
    "overloaded": ("void f(int); void f(float);", "no matching function"),
    "second_module": ("void f();\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}", "redefinition"),
}

# Sources on which the light headers alone would give the wrong verdict.
FALLBACKS = {
    "frontend": ("void f() { torch::nn::Linear(1, 1); }", "the name nn"),
    "frontend_by_alias": ("namespace N = torch::nn; void f() { N::Linear(1, 1); }", "the name nn"),
    "hidden_function": ("void f() { at::globalContext(); }", "the name globalContext"),
    "hidden_by_argument": ("void f(at::Tensor x) { has_internal_overlap(x); }", "the name has_"),
    "hidden_behind_macro": ("void f() { TORCH_DCHECK_EQ(1, 1); }", "the name"),
    "hidden_macro": ("TORCH_LIBRARY(ops, m) {}\nvoid f();", "the name TORCH_LIBRARY"),
    "clash_with_global": ("int function_traits; void f();", "the name function_traits"),
    "clash_through_using": ("using namespace at; struct Range {}; Range r; void f();", "Range"),
    "rare_parameter": ("void f(at::Device);", "an error in caster.h"),
    "pybind11_object": ("void f(py::list);", "the name list"),
    "module_option": ("PYBIND11_MODULE(x, m, py::mod_gil_not_used()) {}", "PYBIND11_MODULE"),
    "noexcept": ("void f() noexcept;", "an error in"),
}


@pytest.mark.parametrize("case", ERRORS)
def test_plain_errors_need_no_stock_build(
    case: str, inline: Inline, prebuilt: Path, tmp_path: Path
) -> None:
    source, message = ERRORS[case]

    built = build_fast(inline(source, "f"), tmp_path, prebuilt)

    assert isinstance(built, Built), built
    assert built.library is None
    assert message in built.log


@pytest.mark.parametrize("case", FALLBACKS)
def test_risky_sources_are_left_to_stock(
    case: str, inline: Inline, prebuilt: Path, tmp_path: Path
) -> None:
    source, reason = FALLBACKS[case]

    outcome = build_fast(inline(source, "f"), tmp_path, prebuilt)

    assert isinstance(outcome, Undecided), outcome
    assert reason in outcome.reason


@pytest.mark.parametrize("flag", ["-std=c++23", "-fno-rtti", "-Werror", "-DModule=4"])
def test_flags_that_could_break_torchs_headers_are_left_to_stock(
    flag: str, inline: Inline, prebuilt: Path, tmp_path: Path
) -> None:
    assert isinstance(build_fast(inline("", cflags=[flag]), tmp_path, prebuilt), Undecided)


def test_errors_keep_file_and_line(inline: Inline, prebuilt: Path, tmp_path: Path) -> None:
    built = compile_extension(inline("\n\nint f() { return y; }", "f"), tmp_path, prebuilt)

    assert (built.library, built.route) == (None, "fast")
    assert "main.cpp:4:18: error: 'y' was not declared" in built.log


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cflags": ["--no-such-flag"]}, "unrecognized command-line option"),
        ({"cflags": ["-std=c++14"]}, "or later compatible compiler is required"),
        ({"ldflags": ["-lno_such_library"]}, "cannot find -lno_such_library"),
    ],
)
def test_bad_flags_fail_fast(
    options: dict[str, list[str]], message: str, inline: Inline, prebuilt: Path, tmp_path: Path
) -> None:
    built = compile_extension(inline("", **options), tmp_path, prebuilt)

    assert (built.library, built.route) == (None, "fast")
    assert message in built.log


def test_the_stock_build_takes_over(prebuilt: Path, tmp_path: Path) -> None:
    risky = Extension("plain", {"main.cpp": "int f() { return y; }"}, cflags=["-fno-rtti"])

    built = compile_extension(risky, tmp_path, prebuilt)

    assert (built.library, built.route) == (None, "stock")
    assert "main.cpp:1:18: error: 'y' was not declared" in built.log
    assert "-isystem" not in built.log


def test_flags_are_split_by_a_shell(inline: Inline, prebuilt: Path, tmp_path: Path) -> None:
    source = """
    int f(torch::Tensor x) {
        at::parallel_for(0, x.numel(), 1, [&](int64_t begin, int64_t end) {
            for (auto i = begin; i < end; ++i) x.accessor<float, 1>()[i] = FIRST_TERM;
        });
        return FIRST_TERM + SECOND_TERM + omp_get_thread_num();
    }"""
    flags = ["-O3 -DFIRST_TERM=2", "", "-DSECOND_TERM='1 + 4'", "-fopenmp"]

    built = compile_extension(inline(source, "f", cflags=flags), tmp_path, prebuilt)

    assert built.library and built.route == "fast", built.log
    ext: Any = load_library(built.library, "answer", True, prebuilt)
    x = torch.zeros(3)
    assert (ext.f(x), x.tolist()) == (7, [2, 2, 2])


def test_the_frontends_functions_need_no_stock_build(
    inline: Inline, prebuilt: Path, tmp_path: Path
) -> None:
    source = """
    namespace F = torch::nn::functional;
    torch::Tensor f(torch::Tensor x) {
        x = F::pad(x, F::PadFuncOptions({1, 2}).mode(torch::kReflect));
        x = torch::nn::functional::layer_norm(x, F::LayerNormFuncOptions({7}).eps(0.5));
        return torch::fft::rfft(torch::special::expit(F::gelu(x))).abs();
    }"""

    built = build_fast(inline(source, "f"), tmp_path, prebuilt)

    assert isinstance(built, Built) and built.library, built
    ext: Any = load_library(built.library, "answer", True, prebuilt)
    x, functional = torch.rand(3, 4), torch.nn.functional
    normalized = functional.layer_norm(functional.pad(x, (1, 2), "reflect"), [7], eps=0.5)
    assert ext.f(x).equal(torch.fft.rfft(functional.gelu(normalized).sigmoid()).abs())


def test_a_function_without_a_body_fails_at_import(
    inline: Inline, prebuilt: Path, tmp_path: Path
) -> None:
    built = compile_extension(inline("torch::Tensor f(torch::Tensor);", "f"), tmp_path, prebuilt)

    assert built.library and built.route == "fast", built.log
    with pytest.raises(ImportError, match="undefined symbol: _Z1fN2at6TensorE"):
        load_library(built.library, "answer", True, prebuilt)


def test_a_plain_library_with_its_own_header(prebuilt: Path, tmp_path: Path) -> None:
    files = {"seven.h": "#define SEVEN 7", "a.cpp": '#include "seven.h"\nint seven = SEVEN;'}

    built = compile_extension(Extension("plain", files, is_python_module=False), tmp_path, prebuilt)

    assert built.library, built.log
    assert load_library(built.library, "plain", False, prebuilt) == str(built.library)
    assert ctypes.c_int.in_dll(ctypes.CDLL(str(built.library)), "seven").value == 7


KERNEL = """
#include <torch/extension.h>
template <typename T> __global__ void fill(T* out) { out[threadIdx.x] = FLT_MAX; }
torch::Tensor f(torch::Tensor x) {
    TORCH_CHECK(x.is_cuda(), "x must be on the GPU");
    auto out = torch::zeros({x.size(0)}, x.options());
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "f", [&] {
        fill<scalar_t><<<1, 32>>>(out.data_ptr<scalar_t>());
    });
    return out;
}"""
HOOK = """
extern "C" int __real___cudaLaunchKernel();
extern "C" int __wrap___cudaLaunchKernel() { return __real___cudaLaunchKernel(); }
"""


def test_cuda_builds_and_loads(inline: Inline, cuda_prebuilt: Path, tmp_path: Path) -> None:
    extension = inline("torch::Tensor f(torch::Tensor);", "f", KERNEL)
    extension = replace(
        extension,
        files={**extension.files, "launch_hook.cpp": HOOK},
        cuda_cflags=["-gencode arch=compute_80,code=sm_80"],
        ldflags=["-Wl,--wrap=__cudaLaunchKernel"],
    )

    built = compile_extension(extension, tmp_path, cuda_prebuilt)

    assert built.library and built.route == "fast", built.log
    assert b"-arch sm_80" in built.library.read_bytes()
    if torch.backends.cuda.is_built():
        ext: Any = load_library(built.library, "answer", True, cuda_prebuilt)
        assert ctypes.CDLL(str(built.library))["__wrap___cudaLaunchKernel"]
        with pytest.raises(RuntimeError, match="x must be on the GPU"):
            ext.f(torch.ones(1))


def test_running_the_steps_of_nvcc_gives_what_nvcc_gives(
    inline: Inline, cuda_prebuilt: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    # The name of a kernel in an unnamed namespace holds the module's id.
    hidden = "namespace { __global__ void one(int* x) { *x = 1; } } void g() { one<<<1, 1>>>(0); }"
    extension = inline("", cuda=KERNEL + hidden)

    def build(parallel: bool) -> tuple[set[bytes], bool]:
        shutil.rmtree(tmp_path)
        assert build_fast(extension, tmp_path, cuda_prebuilt, parallel).library
        symbols = subprocess.check_output(
            "nm -j cuda.cuda.o | grep -v cudafe1", shell=True, cwd=tmp_path
        )
        code = subprocess.check_output(
            "objcopy -O binary -j .nv_fatbin cuda.cuda.o code; cat code", shell=True, cwd=tmp_path
        )
        generated = tmp_path / "cuda.cudafe1.cpp"
        return {*symbols.split(), code}, generated.exists() and generated.stat().st_size < 2**20

    side_by_side, used_the_prefix = build(parallel=True)
    assert (tmp_path / "device.module_id").read_text() == (tmp_path / "cuda.module_id").read_text()
    monkeypatch.setattr(nvcc._NvccSteps, "of", lambda *_: None)

    assert used_the_prefix
    assert build(parallel=False) == (side_by_side, False)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("__global__ void k(float* x) { x[i] = 0; }", 'cuda.cu(4): error: identifier "i" is'),
        ("__global__ void k(__half* x) { x[0] = x[1] * x[2]; }", "cuda.cu(4): error: "),
        ("__global__ void k(int* x) { __shared__ int a[1 << 20]; a[*x]++; *x = *a; }", "too much"),
    ],
    ids=["undeclared", "half_operator", "shared_memory"],
)
def test_kernel_errors_need_no_stock_build(
    kernel: str, message: str, inline: Inline, cuda_prebuilt: Path, tmp_path: Path
) -> None:
    built = build_fast(inline("", cuda=kernel), tmp_path, cuda_prebuilt)

    assert isinstance(built, Built), built
    assert built.library is None
    assert message in built.log
