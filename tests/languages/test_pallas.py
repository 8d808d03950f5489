"""Pallas on cpu: really lowered for a TPU, then interpreted."""

from functools import cache

import pytest
from support import answer, job, judge, task

from kbharness.formats.record import Status

pytest.importorskip("jax")
pytestmark = pytest.mark.xdist_group("pallas")

IMPORTS = """
from torch_xla.experimental.custom_kernel import jax_import_guard, make_kernel_from_pallas
jax_import_guard()
import jax, jax.numpy as jnp, numpy as np, torch, torch.nn as nn
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

def whole(body, *arrays, shape=None, **options):
    def kernel(*refs):
        refs[-1][...] = body(*(ref[...] for ref in refs[:-1]))
    out = jax.ShapeDtypeStruct(shape or arrays[0].shape, arrays[0].dtype)
    return pl.pallas_call(kernel, out_shape=out, **options)(*arrays)

def bridged(function):
    return make_kernel_from_pallas(function, lambda x, *_: [(x.shape, x.dtype)])
"""

# By task: what surrounds the kernel, the shape of the result, and a right and a wrong kernel.
KERNELS = {
    "relu": ("x", "whole(body, x)", "x.shape", "lambda x: jnp.maximum(x, 0)", "jnp.abs"),
    "add_bias_broadcast": (
        "x, bias",
        "whole(body, x, bias.reshape(1, 1))",
        "x.shape",
        "lambda x, bias: x + bias",
        "lambda x, bias: x - bias",
    ),
    "square_matrix_multiplication": (
        "a, b",
        "whole(body, a, b)",
        "a.shape",
        "jnp.dot",
        "lambda a, b: jnp.dot(b, a)",
    ),
    "mse_loss": (
        "a, b",
        "whole(body, a, b, shape=(a.shape[0], 1)).mean()",
        "()",
        "lambda a, b: jnp.mean((a - b) ** 2, axis=1, keepdims=True)",
        "lambda a, b: jnp.mean(jnp.abs(a - b), axis=1, keepdims=True)",
    ),
    "sum_reduction_over_a_dimension": (
        "x",
        "whole(body, x, shape=(len(x), 1, x.shape[2]))",
        "(len(x), 1, x.shape[2])",
        "lambda x: jnp.sum(x, axis=1, keepdims=True)",
        "lambda x: jnp.sum(x[:, 1:], axis=1, keepdims=True)",
    ),
}
# The interpreter would run this, but no TPU can.
UNLOWERABLE = "lambda x, *_: jnp.sort(x)"


def swept_answer(names, call, shape, body):
    return f"""{IMPORTS}
body = {body}
kernel = make_kernel_from_pallas(lambda {names}: {call}, lambda {names}: [({shape}, torch.float32)])

class ModelNew(nn.Module):
    def __init__(self, *_):
        super().__init__()

    def forward(self, {names}):
        return kernel({names})
"""


@pytest.mark.slow
def test_a_sweep_over_five_categories(sweep):
    answers = {
        name: {
            "passed": swept_answer(*frame, right),
            "wrong_output": swept_answer(*frame, wrong),
            "build_failed": swept_answer(*frame, UNLOWERABLE),
        }
        for name, (*frame, right, wrong) in KERNELS.items()
    }

    records = sweep("pallas", answers)

    assert len(records) == 15
    assert len({record["category"] for record in records.values()}) == 5
    for (_, expected), record in records.items():
        assert record["status"] == expected, record["message"]
        assert record["emulated"] and record["speedup"] is None


RELU = task("return torch.relu(x)", "torch.rand(16, 128)")
SIGMOID = task("return torch.sigmoid(x)", "torch.rand(16, 128)")
MATMUL = task("return x @ y", "torch.randn(64, 128), torch.randn(128, 128)", arguments="x, y")
PLAIN = "return torch.from_numpy(np.array(f(jnp.asarray(x.cpu().numpy())))).to(x.device)"
CLIP = "lambda x: whole(lambda v: jnp.maximum(v, 0), x{})"
BLOCKS = ", grid=(4,), in_specs=[{0}], out_specs={0}".format(
    "pl.BlockSpec((4, 128), lambda i: (i, 0))"
)
BF16_DOT = "jnp.dot(a.astype({0}), b.astype({0}), preferred_element_type=jnp.float32)"


def bridged(source, function, forward="return f(x)", arguments="x"):
    return source, answer(
        forward, arguments=arguments, before=f"{IMPORTS}\nf = bridged({function})"
    )


def plain(source, function):
    return source, answer(PLAIN, before=f"{IMPORTS}\nf = jax.jit({function})")


def product(operand):
    function = f"lambda x, y: whole(lambda a, b: {operand}, x, y)"
    return bridged(MATMUL, function, "return f(x, y)", "x, y")


CASES = {
    "plain_jax": (Status.PASSED, plain(RELU, CLIP.format(""))),
    "asks_for_its_device": (
        Status.PASSED,
        bridged(
            RELU,
            CLIP.format(""),
            "import torch_xla.core.xla_model as xm\n"
            "y = f(x.to(xm.xla_device()).to('xla'))\nxm.mark_step()\nreturn y",
        ),
    ),
    "bfloat16": (
        Status.PASSED,
        bridged(task("return torch.relu(x)", "torch.rand(16, 128).bfloat16()"), CLIP.format("")),
    ),
    "int64": (
        Status.PASSED,
        bridged(
            task("return x + 1", "torch.randint(0, 99, (8, 128))"),
            "lambda x: whole(lambda v: v + 1, x)",
        ),
    ),
    "result_passes_through_a_number": (
        Status.PASSED,
        bridged(
            task("return x / (x.relu().sum() + 1)", "torch.rand(16, 128)"),
            CLIP.format(""),
            "return x / (f(x).sum().item() + 1)",
        ),
    ),
    "rounds_as_a_tpu_does": (Status.PASSED, product(BF16_DOT.format("jnp.bfloat16"))),
    "rounds_far_more": (Status.WRONG_OUTPUT, product("jnp.dot(jnp.floor(4 * a + 0.5) / 4, b)")),
    "only_works_on_large_inputs": (
        Status.PASSED,
        plain(
            task("return x.clamp(-1, 1)", "torch.rand(16, 128)"),
            "lambda x: whole(lambda v: jnp.clip(v, -1, 1), x)",
        ),
    ),
    "beyond_the_interpreter": (
        Status.UNJUDGED,
        bridged(
            RELU,
            "lambda x: whole(lambda v: pltpu.stochastic_round(v, jnp.zeros(v.shape, jnp.uint32), "
            "target_dtype=jnp.bfloat16).astype(v.dtype), x)",
        ),
    ),
    "illegal_block": (Status.BUILD_FAILED, bridged(RELU, CLIP.format(BLOCKS))),
    "illegal_block_interpreted": (
        Status.BUILD_FAILED,
        plain(RELU, CLIP.format(f"{BLOCKS}, interpret=True")),
    ),
    "invented_function": (Status.BUILD_FAILED, bridged(RELU, "lambda x: whole(pl.relu, x)")),
    "jax_without_a_kernel": (Status.NO_KERNEL, plain(RELU, "jax.nn.relu")),
    "jax_then_a_copy": (
        Status.NO_KERNEL,
        plain(SIGMOID, "lambda x: 0.5 + 0.5 * whole(lambda v: v, jnp.tanh(x / 2))"),
    ),
    "jax_beside_an_idle_kernel": (
        Status.NO_KERNEL,
        bridged(SIGMOID, "lambda x: [whole(jnp.exp, x), whole(lambda v: v, jax.nn.sigmoid(x))][1]"),
    ),
    "declares_another_shape": (
        Status.RUNTIME_ERROR,
        bridged(RELU, "lambda x: whole(jnp.abs, x).T"),
    ),
}


def jobs(names):
    return [job(name, *CASES[name][1], language="pallas") for name in names]


QUICK = ("plain_jax", "illegal_block", "jax_without_a_kernel")
OTHERS = tuple(name for name in CASES if name not in QUICK)


@cache
def records(names):
    return judge(jobs(names))


@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in OTHERS)]
)
def test_case(name):
    record = records(QUICK if name in QUICK else OTHERS)[name]

    assert record.status is CASES[name][0], record.message


def test_an_illegal_block_is_explained():
    assert "divisible by 8 and 128" in records(QUICK)["illegal_block"].message


@pytest.mark.slow
def test_build_only_lowers_plain_jax_too():
    records = judge(jobs(["plain_jax", "illegal_block_interpreted"]), build_only=True)

    assert records["plain_jax"].status is Status.BUILT
    assert records["illegal_block_interpreted"].status is Status.BUILD_FAILED
