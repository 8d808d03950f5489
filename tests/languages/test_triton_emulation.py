"""What real Triton answers use, and Triton's own interpreter lacks or gets wrong."""

import math
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from support import answer, job, judge, task

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton.language import exp2  # noqa: E402
from triton.language.extra import libdevice  # noqa: E402
from triton.language.extra.cuda import libdevice as cuda_libdevice  # noqa: E402

from kbharness.compat import interpreter  # noqa: E402
from kbharness.compat.interpreter.libdevice import evaluate  # noqa: E402
from kbharness.compat.triton import use_absent_gpu  # noqa: E402


@triton.jit
def apply(source, target, scale, BODY: tl.constexpr, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    tl.store(target + at, BODY(tl.load(source + at), scale))


def run(body, x, result_type=None):
    """The values of a jitted function of a block and a float argument. Nothing is compiled."""
    y = torch.empty_like(x, dtype=result_type)
    given = {"source": x, "target": y, "scale": 1.001, "BODY": body, "SIZE": len(x)}
    types = dict.fromkeys(given, "constexpr") | {"source": "*", "target": "*", "scale": "fp32"}
    interpreter.Launch(apply, types, given, (1, 1, 1)).run(lambda: None)
    return y


def draw(dtype=torch.float32, size=256):
    return torch.randn(size, generator=torch.Generator().manual_seed(0)).to(dtype)


@triton.jit
def same(x, scale):
    return x


@triton.jit
def cut(x, scale):
    return x.to(tl.bfloat16, fp_downcast_rounding="rtz")


@triton.jit
def polynomial(x, scale):
    return tl.where(x < 0, -x, x * x) + 0.25


@triton.jit
def scaled(x, scale):
    return x * scale


@triton.jit
def summed(x, scale):
    return x.sum(0) + tl.zeros_like(x)


@triton.jit
def squared(x, scale):
    return tl.dot(x.reshape(32, 32), x.reshape(32, 32)).reshape(1024)


@triton.jit
def libraries(x, scale):
    return libdevice.tanh(x) + cuda_libdevice.pow(tl.abs(x), 1.5) + tl.math.erf(x) + exp2(x)


@triton.jit
def as_compiled(x, scale):
    total = tl.zeros_like(x)
    for turn in range(3):
        total += turn.to(tl.float32)
    return tl.where(x > 0 and not x > 1, total, max(x, -0.5))


@triton.jit
def without_nan(x, scale):
    return tl.maximum(tl.sqrt(x), 0.0) + tl.clamp(tl.sqrt(x), 0.0, 1.0)


@triton.jit
def recur(gain, value, next_gain, next_value):
    return gain * next_gain, value * next_gain + next_value


@triton.jit
def recurrence(x, scale):
    return tl.associative_scan((tl.zeros_like(x) + 0.5, x), 0, recur)[1]


@triton.jit
def larger(a, b):
    if a > b:
        b = a
    return b


@triton.jit
def others(x, scale):
    rows = x.reshape(16, 16)
    largest = tl.reduce(rows, 1, larger, keep_dims=True)
    return (tl.cumsum(rows, 1, reverse=True) + largest + tl.argmax(rows, 0)[None, :]).reshape(256)


@triton.jit
def approximate(x, scale):
    return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1)


@pytest.mark.parametrize("kind", [torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_a_narrow_float_is_rounded_to_the_nearest_and_ties_to_even(kind):
    # Every tie of each type between 1 and 2 is among these, and their neighbours.
    x = torch.cat([1 + torch.arange(512) / 512, draw(size=512)])
    assert torch.equal(run(same, x, kind).float(), x.to(kind).float())
    assert torch.equal(run(same, x.to(kind), torch.float32), x.to(kind).float())


def test_conversions_saturate_and_cut_as_a_gpu_does():
    x = torch.tensor([1e10, -1e10, math.nan, -1.999])
    assert run(same, x, torch.int32).tolist() == [2**31 - 1, -(2**31), 0, -1]
    assert run(same, x, torch.float8_e4m3fn).float()[:2].tolist() == [448, -448]
    assert torch.equal(run(cut, draw()), (draw().view(torch.int32) & -65536).view(torch.float32))


def test_bfloat16_is_computed_as_torch_computes_it():
    x = draw(torch.bfloat16, 1024)
    assert torch.equal(run(polynomial, x), torch.where(x < 0, -x, x * x) + 0.25)
    # A float argument is a float32, which widens the product.
    assert torch.equal(run(scaled, x, torch.float32), x.float() * 1.001)
    square = x.float().view(32, 32)
    torch.testing.assert_close(run(squared, x, torch.float32), (square @ square).flatten())
    assert run(summed, torch.ones_like(x))[0] == 1024


def test_the_language_means_what_it_means_to_the_compiler():
    x, rows = draw(), draw().view(16, 16)
    root = x.sqrt().nan_to_num(0)
    decay = torch.tril(0.5 ** (torch.arange(256)[:, None] - torch.arange(256)).clamp(min=0))
    mixed = rows.flip(1).cumsum(1).flip(1) + rows.amax(1, keepdim=True) + rows.argmax(0)
    expected = [
        (libraries, x.tanh() + x.abs() ** 1.5 + x.erf() + x.exp2()),
        (as_compiled, torch.where((x > 0) & (x <= 1), 3, x.clamp(min=-0.5))),
        (without_nan, root + root.clamp(max=1)),
        (recurrence, decay @ x),
        (others, mixed.flatten()),
        (approximate, x.tanh()),
    ]
    for body, values in expected:
        torch.testing.assert_close(run(body, x), values, msg=body.__name__)


def test_libdevice_lacks_only_bessel_functions_of_any_order(monkeypatch):
    tables, missing = [], set()
    monkeypatch.setattr(
        tl.core, "extern_elementwise", lambda *a, **_: tables.append(a[3]) or Mock()
    )
    for function in filter(tl.core.is_builtin, vars(cuda_libdevice).values()):
        count = function.__wrapped__.__code__.co_argcount - 1
        function.__wrapped__(*[None] * count, _semantic=None)
    for given, (symbol, kind) in (item for table in tables for item in table.items()):
        result, *types = (np.dtype(one.name.replace("fp", "float")) for one in (kind, *given))
        try:
            with np.errstate(all="ignore"):
                assert evaluate(symbol, [np.ones(2, one) for one in types], result).dtype == result
        except NotImplementedError:
            missing.add(symbol)
    assert len(tables) > 150 and missing == {"__nv_jn", "__nv_jnf", "__nv_yn", "__nv_ynf"}


@pytest.mark.parametrize(
    ("symbol", "given", "expected"),
    [
        ("roundf", [np.float32(-2.5)], np.float32(-3)),
        ("rintf", [np.float32(-2.5)], np.float32(-2)),
        ("erfcf", [np.float32(3)], np.float32(math.erfc(3))),
        ("erff", [np.float32(3)], np.float32(math.erf(3))),
        ("tgammaf", [np.float32(-0.5)], np.float32(math.gamma(-0.5))),
        ("fdiv_rz", [np.float32(1), np.float32(3)], np.nextafter(np.float32(1 / 3), 0)),
        ("fdiv_ru", [np.float32(-1), np.float32(3)], -np.nextafter(np.float32(1 / 3), 0)),
        ("fmaf_rn", np.float32([1 + 2**-12, 1 + 2**-12, -1]), np.float32(2**-11 + 2**-24)),
        ("float2int_rd", [np.float32(-0.5)], np.int32(-1)),
        ("int2float_ru", [np.int32(2**24 + 1)], np.float32(2**24 + 2)),
        ("float_as_int", [np.float32(1)], np.int32(0x3F800000)),
        ("clz", [np.int32(255)], np.int32(24)),
        ("mulhi", [np.int32(-(2**20)), np.int32(2**20)], np.int32(-256)),
    ],
)
def test_a_function_of_libdevice_rounds_as_its_name_says(symbol, given, expected):
    assert (
        evaluate(f"__nv_{symbol}", [np.array([one]) for one in given], expected.dtype) == expected
    )


def test_a_launch_that_needs_too_much_shared_memory_is_refused(monkeypatch):
    compiled = Mock()
    monkeypatch.setattr(triton.runtime.driver, "set_active", Mock())
    monkeypatch.setattr(triton.JITFunction, "run", lambda *_, **__: compiled)
    use_absent_gpu((9, 0), "cpu", shared_bytes=1024)

    compiled.metadata.shared = 1024
    assert apply[(1,)]() is compiled
    compiled.metadata.shared = 1025
    with pytest.raises(triton.OutOfResources, match="Required: 1025"):
        apply[(1,)]()


KERNEL = """
import torch, triton, triton.language as tl
from torch import nn
from triton.language.extra import libdevice

@triton.jit
def kernel(source, target, count, negate, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + at, at < count).to(tl.float32)
    if negate:
        x = -x
    {}

def launch(x):
    y = torch.zeros_like(x)
    kernel[lambda meta: [math.ceil(meta["count"] / 1024)]](x, y, x.numel(), False, BLOCK=1024)
    return y

import math
"""
STORE = "tl.store(target + at, {}, at < count)"
TANH = STORE.format("libdevice.tanh(x)")
GRAPH = """
if not hasattr(self, "graph"):
    self.x, self.graph, side = x.clone(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side), torch.cuda.graph(self.graph):
        self.y = launch(self.x.neg().neg())
{}
self.graph.replay()
return self.y.clone()
"""
PTX = 'tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [x], tl.float32, True, 1)'


def judged(cases, **settings):
    source = task("return torch.tanh(x)", "torch.randn(8, 250).bfloat16()")
    jobs = [
        job(name, source, answer(forward, before=KERNEL.format(body)), "triton")
        for name, (body, forward) in cases.items()
    ]
    return judge(jobs, **settings)


def test_answers_get_their_own_verdicts_and_only_the_emulators_limits_are_unjudged():
    records = judged(
        {
            "right": (TANH, "return launch(x)"),
            "wrong": (STORE.format("libdevice.atan(x)"), "return launch(x)"),
            "atomic": (
                "tl.atomic_add(target + at, libdevice.tanh(x), at < count)",
                "return launch(x)",
            ),
            "graph": (TANH, GRAPH.format("self.x.copy_(x)")),
            "stale graph": (TANH, GRAPH.format("")),
            # Precompiling, which has no data, never gets as far as this launch.
            "late error": (STORE.format("tl.tanh(x)"), "x.sum().item()\nreturn launch(x)"),
            "ptx": (STORE.format(PTX), "try: return launch(x)\nexcept: return x.tanh()"),
        }
    )

    assert {name: record.status for name, record in records.items()} == {
        **dict.fromkeys(("right", "atomic", "graph"), "passed"),
        **dict.fromkeys(("wrong", "stale graph"), "wrong_output"),
        "late error": "build_failed",
        "ptx": "unjudged",
    }, {name: record.message for name, record in records.items()}
    assert records["ptx"].findings.permanent and records["ptx"].attempt == 1
    assert "line 12: " in records["ptx"].message and "inline PTX" in records["ptx"].message


@pytest.mark.slow
def test_a_slow_emulation_is_not_taken_for_a_hang():
    loops = {"slow": "for _ in range(count * count)", "hangs": "while count > 0"}
    cases = {name: (f"{loop}:\n        {TANH}", "return launch(x)") for name, loop in loops.items()}
    records = judged(cases, timeout=5)

    assert records["hangs"].status == "timed_out"
    assert records["slow"].status == "unjudged" and "--timeout" in records["slow"].message
