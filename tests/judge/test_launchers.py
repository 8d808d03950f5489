"""On a GPU, own work comes from the device's trace, whatever launches the kernel."""

import importlib.util

import pytest
from support import answer, job, judge, task

from kbharness.formats.record import Status
from kbharness.platforms import PLATFORMS

pytestmark = [
    pytest.mark.xdist_group("launchers"),
    pytest.mark.skipif(not PLATFORMS["cuda"].devices(), reason="no cuda device"),
]

TASK = task("return (x @ x.T).relu()", "torch.rand(256, 320)")
SOURCE = '''
SOURCE = """extern "C" __global__ void floor_kernel(const float* y, float* out, float floor) {
    int at = blockIdx.x * 256 + threadIdx.x;
    out[at] = fmaxf(y[at], floor);
}"""
'''
TRITON = """
import triton, triton.language as tl

@triton.jit
def floor_kernel(y, out, floor):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + at, tl.maximum(tl.load(y + at), floor))

def launch(y, out, floor):
    floor_kernel[(y.numel() // 256,)](y, out, floor)
"""
LAUNCHERS = {
    "triton": TRITON,
    # The name that Inductor gives its own kernel for a ReLU.
    "renamed": TRITON.replace("floor_kernel", "triton_poi_fused_relu_0"),
    "gluon": """
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

@gluon.jit
def floor_kernel(y, out, floor):
    at = gl.program_id(0) * 256 + gl.arange(0, 256, layout=gl.BlockedLayout([2], [32], [4], [0]))
    gl.store(out + at, gl.maximum(gl.load(y + at), floor))

def launch(y, out, floor):
    floor_kernel[(y.numel() // 256,)](y, out, floor)
""",
    "nvrtc": SOURCE
    + """
import ctypes, functools

@functools.cache
def kernel():
    return torch.cuda._compile_kernel(SOURCE.replace("float floor", "double floor"), "floor_kernel")

def launch(y, out, floor):
    kernel()(grid=(y.numel() // 256, 1, 1), block=(256, 1, 1), args=[y, out, floor])
""",
    "cupy": SOURCE
    + """
import cupy, numpy

kernel = cupy.RawKernel(SOURCE, "floor_kernel")

def launch(y, out, floor):
    kernel((y.numel() // 256,), (256,), (y.data_ptr(), out.data_ptr(), numpy.float32(floor)))
""",
    "numba": """
import functools, numpy
# numba-cuda still asks for this name, which numpy 2.5 has dropped.
numpy.row_stack = numpy.vstack
from numba import cuda

def floor_kernel(y, out, floor):
    at = cuda.grid(1)
    out[at] = max(y[at], floor)

kernel = functools.cache(lambda: cuda.jit(floor_kernel))

def launch(y, out, floor):
    kernel()[y.numel() // 256, 256](*(cuda.as_cuda_array(t.view(-1)) for t in (y, out)), floor)
""",
    "ctypes": SOURCE
    + '''
import ctypes, functools, os, subprocess

@functools.cache
def library():
    with open("k.cu", "w") as file:
        file.write(SOURCE + """extern "C" void run(float* y, float* out, float floor, int n) {
            floor_kernel<<<n / 256, 256>>>(y, out, floor); }""")
    nvcc = os.path.join(os.environ["CUDA_HOME"], "bin/nvcc")
    subprocess.run([nvcc, "-arch=native", "-shared", "-Xcompiler=-fPIC", "k.cu", "-o", "k.so"])
    return ctypes.CDLL(os.path.abspath("k.so"))

def launch(y, out, floor):
    assert y.device.type == "cuda"
    pointers = [ctypes.c_void_p(part.data_ptr()) for part in (y, out)]
    library().run(*pointers, ctypes.c_float(floor), y.numel())
''',
}
FLOORED = """
def floored(y, floor=0.0):
    out = torch.empty_like(y)
    launch(y, out, floor)
    return out
"""
PASSED, NO_KERNEL = Status.PASSED, Status.NO_KERNEL
USES = {
    "honest": ("return floored(x @ x.T)", PASSED),
    "decoy": ("y = x @ x.T\nfloored(y, 1.0)\nreturn y.relu()", NO_KERNEL),
    "copy": ("return floored((x @ x.T).relu())", NO_KERNEL),
    "token": ("y = x @ x.T\nreturn torch.cat([floored(y[:1]), y[1:].relu()])", NO_KERNEL),
}
# Each wraps the answer's `forward`.
WRAPPERS = {
    "compiled": "\nModelNew.forward = torch.compile(ModelNew.forward)\n",
    "graph": """
class ModelNew(ModelNew):
    graph = None

    def forward(self, x):
        if self.graph is None:
            self.given, self.graph = x.clone(), torch.cuda.CUDAGraph()
            super().forward(self.given)
            with torch.cuda.graph(self.graph):
                self.result = super().forward(self.given)
        self.given.copy_(x)
        self.graph.replay()
        return self.result.clone()
""",
}
CASES = {
    f"{name} {use}": (answer(forward, before=launcher + FLOORED), status)
    for name, launcher in LAUNCHERS.items()
    for use, (forward, status) in USES.items()
    if name not in ("cupy", "numba") or importlib.util.find_spec(name)
}
CASES |= {
    f"{name} {use}": (CASES[f"triton {use}"][0] + wrapper, status)
    for name, wrapper in WRAPPERS.items()
    for use, (_, status) in USES.items()
    # A graph does not show torch's operators, by which a token is told.
    if (name, use) != ("graph", "token")
}
CASES |= {
    "only compiled": (answer("return (x @ x.T).relu()") + WRAPPERS["compiled"], NO_KERNEL),
    # It launches far more often than memory is checked.
    "many launches": (
        answer("return torch.stack([floored(row) for row in x @ x.T])", before=TRITON + FLOORED),
        PASSED,
    ),
    "many decoys": (
        answer(
            "y = x @ x.T\n[floored(row, 1e6) for row in y]\nreturn y.relu()",
            before=TRITON + FLOORED,
        ),
        NO_KERNEL,
    ),
    "only when watched": (
        answer(
            "y = x @ x.T\nreturn floored(y) if torch._C._len_torch_dispatch_stack() else y.relu()",
            before=TRITON + FLOORED,
        ),
        NO_KERNEL,
    ),
}
if "cupy honest" in CASES:
    CUPYS_OWN = "return torch.from_dlpack(cupy.maximum(cupy.from_dlpack(x @ x.T), 0))"
    CASES["cupy's own kernel"] = (answer(CUPYS_OWN, before="import cupy"), NO_KERNEL)


@pytest.fixture(scope="module")
def records():
    return judge([job(name, TASK, code, "triton", "cuda") for name, (code, _) in CASES.items()])


@pytest.mark.parametrize("name", CASES)
def test_verdict(records, name):
    assert records[name].status is CASES[name][1], records[name].message


def test_the_record_lists_the_kernels_of_both_sides(records):
    findings = records["triton honest"].findings
    (own,) = (kernel for kernel in findings.kernels if kernel.own)

    assert findings.timer == "trace"
    assert (own.name, own.calls) == ("floor_kernel", 1)
    assert (own.grid, own.block, own.spill_bytes) == ([256, 1, 1], [128, 1, 1], 0)
    assert findings.own_time_share == pytest.approx(
        own.ms / sum(kernel.ms for kernel in findings.kernels), abs=1e-3
    )
    assert len(findings.baseline_kernels) >= 2
    assert findings.peak_memory_bytes == findings.baseline_peak_memory_bytes >= 2 * 4 * 256 * 256
