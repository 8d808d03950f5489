"""TileLang, CuTe DSL, Helion and other launchers, as far as a machine without a GPU can go."""

import importlib.util
from dataclasses import replace

import pytest
from support import answer, job, judge, task

from kbctl.diagnostics import conformance
from kbctl.generation.prompts import examples
from kbharness.errors import UserError
from kbharness.formats.record import Status
from kbharness.formats.verdict import Ruling
from kbharness.languages import LANGUAGES
from kbharness.languages.frameworks.catalog import used_by
from kbharness.pipeline.builds.unbuilt import excuse

RELU = task("return x.relu()")
CASES = {case.name: case for case in conformance.CASES}
PYCUDA = "from pycuda.compiler import SourceModule\nkernel = SourceModule('')"
TRITON = """
import triton, triton.language as tl

@triton.jit
def scale(x, by):
    tl.store(x, tl.load(x) * by{})
"""
GLUON = """
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

@gluon.jit
def clear(x):
    gl.store(x + gl.arange(0, 128, layout=gl.BlockedLayout([1], [32], [4], [0])), 0.0{})
"""
BUILDS_C = """
import ctypes, subprocess

def library(source, before=""):
    with open("k.c", "w") as file:
        file.write(source)
    subprocess.run(before + "gcc -shared -fPIC k.c -o k.so", shell=True, check=True)
    return ctypes.CDLL("./k.so")

RELU = "void relu(float* x, float* y, long n) { while (n--) y[n] = x[n] > 0 ? x[n] : 0; }"

def relu(built, x):
    y = torch.empty_like(x)
    built.relu(*(ctypes.c_void_p(t.data_ptr()) for t in (x, y)), ctypes.c_long(x.numel()))
    return y
"""
BUILT, FAILED, NO_KERNEL = Status.BUILT, Status.BUILD_FAILED, Status.NO_KERNEL
BUILD_ONLY = {
    "torch alone": ("cuda", answer("return x.relu()"), NO_KERNEL, ""),
    "an idle kernel": ("triton", answer("return x", before=TRITON.format("")), NO_KERNEL, ""),
    "no kernel and real values": ("triton", answer("return x[x > 0]"), NO_KERNEL, ""),
    "an error before the kernel": (
        "triton",
        answer("scale[(1,)](x.view(3, 5), 2.0)", before=TRITON.format("")),
        FAILED,
        "is invalid for input of size",
    ),
    "an error that talks of the device": (
        "triton",
        answer("raise RuntimeError('meta tensor, CUDA driver')", before=TRITON.format("")),
        FAILED,
        "RuntimeError",
    ),
    "a hidden error": (
        "triton",
        answer(
            "try:\n    scale[(1,)](x, 2.0)\nexcept Exception:\n    return x.relu()",
            before=TRITON.format(" + undefined"),
        ),
        FAILED,
        "line 6: ",
    ),
    "a scalar from a tensor": (
        "triton",
        answer("scale[(1,)](x, x.max().item())", before=TRITON.format("")),
        BUILT,
        "",
    ),
    "real values before the kernel": (
        "triton",
        answer("scale[(1,)](x[x > 0], 2.0)", before=TRITON.format("")),
        Status.UNJUDGED,
        "no Triton kernel",
    ),
    "gluon": ("triton", answer("clear[(1,)](x)", before=GLUON.format("")), BUILT, ""),
    "broken gluon": (
        "triton",
        answer("clear[(1,)](x)", before=GLUON.format(" + undefined")),
        FAILED,
        "line 7: ",
    ),
    "its own compiler": ("cuda", answer("library(RELU)", before=BUILDS_C), BUILT, ""),
    "its own compiler refuses": ("cuda", answer("library('no C')", before=BUILDS_C), FAILED, "gcc"),
    "a missing framework": ("cuda", answer("pass", before=PYCUDA), Status.UNJUDGED, "PyCUDA"),
    "an unused import": ("cuda", answer("pass", before="import pycuda"), FAILED, "pycuda"),
}
NVRTC = answer("torch.cuda._compile_kernel('this is not C++', 'kernel')")


def require(name):
    try:
        LANGUAGES[name].require_toolchain()
    except UserError as missing:
        pytest.skip(str(missing))
    return LANGUAGES[name]


@pytest.fixture(scope="module")
def built():
    require("cuda")
    jobs = [job(name, RELU, case[1], case[0], "cuda") for name, case in BUILD_ONLY.items()]
    return judge([*jobs, job("nvrtc", RELU, NVRTC, "cuda", "cuda")], build_only=True)


@pytest.mark.parametrize("name", BUILD_ONLY)
@pytest.mark.slow
def test_built_means_that_a_kernel_was_compiled(built, name):
    record, (_, _, status, words) = built[name], BUILD_ONLY[name]

    assert (record.status, words in record.message) == (status, True), record.message
    assert not record.may_be_retried


@pytest.mark.slow
def test_a_source_for_nvrtc_is_compiled_or_left_unjudged(built):
    record = built["nvrtc"]

    assert (record.status, "NVRTC" in record.message) in [(FAILED, False), (Status.UNJUDGED, True)]


@pytest.mark.slow
def test_a_library_that_the_answer_builds_is_its_own_and_its_compiler_has_the_builds_time():
    slow = BUILDS_C + "built = library(RELU, 'sleep 6; ')"
    decoy = BUILDS_C + "built = library(RELU)"
    jobs = [
        job("slow", RELU, answer("return relu(built, x)", before=slow)),
        job("decoy", RELU, answer("relu(built, x)\nreturn x.relu()", before=decoy)),
    ]

    records = judge([replace(one, precompile=False) for one in jobs], timeout=5)

    assert {name: record.status for name, record in records.items()} == {
        "slow": Status.PASSED,
        "decoy": NO_KERNEL,
    }


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("import cupy as cp\ncp.RawKernel", ["CuPy"]),
        ("from numba import cuda as c\n@c.jit\ndef f(): pass", ["numba"]),
        ("import cuda.tile as ct\n@ct.kernel\ndef f(): pass", ["cuTile"]),
        ("import tilelang.language as T\nT.prim_func", ["TileLang"]),
        ("import cutlass.cute as cute\ncute.kernel", ["CuTe DSL"]),
        ("import cupy\ncupy.maximum  # cupy.RawKernel\n'cupy.RawKernel'", []),
        ("import cupy\ncupy.RawKernel(", []),
    ],
)
def test_a_framework_is_used_only_if_it_makes_a_kernel(code, names):
    assert [framework.name for framework in used_by(code)] == names


def test_what_excuses_a_failure():
    missing = Ruling(FAILED, "line 1: ModuleNotFoundError: No module named 'pycuda'")
    forged = Ruling(FAILED, "line 1: ModuleNotFoundError: No module named 'triton'")
    idle, wrong = Ruling(NO_KERNEL), Ruling(Status.WRONG_OUTPUT, missing.message)

    assert excuse(missing, PYCUDA, "cuda", traces=True).permanent
    assert excuse(missing, PYCUDA, "cpu", traces=True) is missing
    assert excuse(wrong, PYCUDA, "cuda", traces=True) is wrong
    assert excuse(forged, TRITON.format(""), "cuda", traces=True) is forged
    assert excuse(idle, NVRTC, "cuda", traces=True) is idle
    assert "NVRTC" in excuse(idle, NVRTC, "cuda", traces=False).message


@pytest.mark.skipif(importlib.util.find_spec("helion") is not None, reason="Helion is installed")
def test_a_missing_extra_leaves_its_answers_unjudged_and_the_others_go_on():
    helion = conformance.job(conformance.RIGHT, "cpu", LANGUAGES["helion"])

    records = judge([helion, job("other", RELU, answer("return x.relu()"))])

    assert "kbctl[helion]" in records["right"].message
    assert (records["right"].status, records["right"].may_be_retried) == (Status.UNJUDGED, False)
    assert records["other"].status is NO_KERNEL


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tilelang", "cute", "helion"])
def test_it_is_compiled_without_a_gpu_and_errors_are_at_the_answers_line(name):
    language = require(name)
    jobs = [conformance.job(CASES[case], "cuda", language) for case in ("right", "broken")]
    shown = examples.example(name, "matmul_bias")
    lines = enumerate(jobs[1].response.splitlines(), start=1)
    number = next(number for number, line in lines if "undefined" in line)

    records = judge(
        [*jobs, job("shown", shown.source, shown.answer, name, "cuda")], build_only=True
    )

    assert [records[case].status for case in ("right", "shown", "broken")] == [BUILT, BUILT, FAILED]
    assert records["broken"].message.startswith(f"line {number}: ")


@pytest.mark.slow
def test_helion_chooses_for_the_gpu_that_is_absent():
    """For any other device, its default tile is too shallow for a product in float8."""
    require("helion")
    shown = examples.example("helion", "matmul_bias")
    code = (
        shown.answer.replace("config=helion.Config(block_sizes=[64, 64, 32])", "")
        .replace("torch.addmm(total, a[rows, depth], b[depth, columns])", "PRODUCT")
        .replace("PRODUCT", "hl.dot(a[rows, depth], b[depth, columns], acc=total)")
        .replace("return matmul_bias(a, b,", "return matmul_bias(a.to(FP8), b.to(FP8),")
        .replace("FP8", "torch.float8_e4m3fn")
        .replace("= total + bias", "= total + torch.full_like(total, 0.0) + bias")
    )

    record = judge([job("fp8", shown.source, code, "helion", "cuda")], build_only=True)["fp8"]

    assert record.status is BUILT, record.message


@pytest.mark.slow
def test_a_tilelang_kernel_that_names_its_threads_is_beyond_the_emulator():
    right = conformance.job(conformance.RIGHT, "cpu", require("tilelang"))
    threads = right.response.replace("1024", "256").replace(
        "for offset in T.Parallel(256):",
        "offset = T.get_thread_binding()\n            if offset < 256:",
    )

    record = judge([replace(right, response=threads)])["right"]

    assert (record.status, record.may_be_retried) == (Status.UNJUDGED, False), record.message
