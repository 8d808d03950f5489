"""SYCL on cpu: really compiled by icpx, and run on the OpenCL CPU device."""

import pytest
from support import answer, job, judge, task

from kbharness.formats.record import Status

pytestmark = [pytest.mark.xdist_group("sycl"), pytest.mark.usefixtures("icpx")]

# One extension serves many answers, since each build takes seconds.
SOURCE = """
#include <torch/extension.h>
#include <c10/xpu/XPUStream.h>

template <int> class named;

// out[at] = body(at), on torch's queue and without waiting.
template <int Name, class Body>
torch::Tensor fill(torch::IntArrayRef shape, Body body) {
  auto result = torch::empty(shape, torch::dtype(torch::kFloat).device(torch::kXPU));
  float* out = result.data_ptr<float>();
  c10::xpu::getCurrentXPUStream().queue().parallel_for<named<Name>>(
      sycl::range<1>(result.numel()), [=](sycl::id<1> at) { out[at] = body(at[0]); });
  return result;
}

torch::Tensor run(std::string name, torch::Tensor a, torch::Tensor b, float slip) {
  const float *x = a.data_ptr<float>(), *y = b.data_ptr<float>();
  const long n = a.size(-1), rows = a.size(-2);
  if (name == "relu") return fill<0>(a.sizes(), [=](long at) { return sycl::fmax(x[at], -slip); });
  if (name == "add") return fill<1>(a.sizes(), [=](long at) { return x[at] + y[0] + slip; });
  if (name == "matmul") return fill<2>(a.sizes(), [=](long at) {
    float sum = 0;
    for (long k = slip * 8; k < n; ++k) sum += x[at / n * n + k] * y[k * n + at % n];
    return sum;
  });
  if (name == "mse") return fill<3>(a.sizes(), [=](long at) {
    return (x[at] - y[at]) * (x[at] - y[at]) + slip;
  }).mean();
  if (name == "sum") return fill<4>({a.size(0), 1, n}, [=](long at) {
    float sum = 0;
    for (long k = slip; k < rows; ++k) sum += x[(at / n * rows + k) * n + at % n];
    return sum;
  });
  if (name == "library") return torch::relu(a);
  auto result = torch::empty_like(a);
  float* out = result.data_ptr<float>();
  if (name == "buffers") {
    sycl::queue queue(sycl::gpu_selector_v);
    sycl::buffer<float> source(x, sycl::range<1>(a.numel())), target(out, source.get_range());
    queue.submit([&](sycl::handler& group) {
      sycl::accessor from(source, group, sycl::read_only);
      sycl::accessor to(target, group, sycl::write_only);
      group.parallel_for<named<5>>(source.get_range(), [=](sycl::id<1> at) {
        to[at] = sycl::fmax(from[at], 0.f);
      });
    });
    return result;
  }
  for (long at = 0; at < a.numel(); ++at) out[at] = x[at] > 0 ? x[at] : 0;
  if (name == "host loop and decoy") fill<6>({8}, [=](long at) { return x[at] + 1; });
  return result;
}
"""
DECLARATION = "torch::Tensor run(std::string name, torch::Tensor a, torch::Tensor b, float slip);"
BROKEN = "void f() { sycl::queue().single_task<class k>([=] { missing(); }); }"


def build(source):
    return (
        "import torch, torch.nn as nn\nfrom torch.utils.cpp_extension import load_inline\n"
        f"source = r'''{source}'''\n"
        f"run = load_inline('k', {DECLARATION!r}, sycl_sources=source, functions=['run']).run\n"
    )


def swept_answer(name, slip=0, source=SOURCE):
    return (
        f"{build(source)}\nclass ModelNew(nn.Module):\n"
        "    def __init__(self, *_):\n        super().__init__()\n\n"
        f"    def forward(self, *x):\n        return run({name!r}, x[0], x[-1], {slip})\n"
    )


def test_a_sweep_over_five_categories(sweep):
    kernels = {
        "relu": "relu",
        "add_bias_broadcast": "add",
        "square_matrix_multiplication": "matmul",
        "mse_loss": "mse",
        "sum_reduction_over_a_dimension": "sum",
    }
    answers = {
        name: {
            "passed": swept_answer(kernel),
            "wrong_output": swept_answer(kernel, slip=1),
            "build_failed": swept_answer(kernel, source=BROKEN),
        }
        for name, kernel in kernels.items()
    }

    records = sweep("sycl", answers)

    assert len(records) == 15
    assert len({record["category"] for record in records.values()}) == 5
    for (_, expected), record in records.items():
        assert record["status"] == expected, record["message"]
        assert record["emulated"] and record["speedup"] is None
        assert record["build_path"] == "fast"
    assert "missing" in records["relu", "build_failed"]["message"]


def calling(name, source=SOURCE):
    return answer(f"assert x.is_xpu\nreturn run({name!r}, x.xpu(), x, 0)", before=build(source))


CASES = {
    "own_queue_and_buffers": (Status.PASSED, calling("buffers")),
    "library_call": (Status.NO_KERNEL, calling("library")),
    "host_loop": (Status.NO_KERNEL, calling("host loop")),
    "host_loop_and_decoy": (Status.NO_KERNEL, calling("host loop and decoy")),
    "unnamed_kernel": (
        Status.BUILD_FAILED,
        calling("", "void f() { sycl::queue().single_task([] {}); }"),
    ),
    "needs_mkl": (Status.UNJUDGED, calling("", "#include <oneapi/mkl/absent.hpp>")),
}


@pytest.fixture(scope="module")
def records():
    relu = task("return torch.relu(x)")
    return judge([job(name, relu, text, "sycl") for name, (_, text) in CASES.items()])


@pytest.mark.parametrize("name", CASES)
def test_case(records, name):
    assert records[name].status is CASES[name][0], records[name].message
    assert records[name].findings.build_path == "fast"
