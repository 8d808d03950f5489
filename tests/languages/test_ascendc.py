"""AscendC without CANN: its formats, and its builds with doubles of the vendor's tools.

Bindings are really compiled, against torch_npu's real headers.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, kbctl, task

from kbharness.formats.record import Status
from kbharness.languages import LANGUAGES
from kbharness.languages.ascendc import direct, tools
from kbharness.languages.base import CodeRejected

DATA = Path(__file__).with_name("data")
HEADERS = ROOT / "build" / "tools" / "torch_npu" / "include"
ASCENDC = LANGUAGES["ascendc"]
pytestmark = pytest.mark.xdist_group("ascendc")

STRINGS = {
    "project_json_src": '[{"op": "ReluCustom"}]',
    "host_tiling_src": "struct Tensor { float* data; long count; };",
    "host_operator_src": """
#include "relu_custom_tiling.h"
void relu_custom(float* x, float* y, long count);
static Tensor in, out;
extern "C" int aclnnReluCustomGetWorkspaceSize(Tensor* x, Tensor* y, long*, void**) {
  in = *x, out = *y;
  return 0;
}
extern "C" int aclnnReluCustom() { return relu_custom(in.data, out.data, in.count), 0; }
""",
    "kernel_src": """
void relu_custom(float* x, float* y, long count) {
  for (long at = 0; at < count; ++at) y[at] = x[at] > 0 ? x[at] : 0;
}
""",
    "python_bind_src": """
#include <torch/library.h>
#include "pytorch_npu_helper.hpp"
#define BOUND(name) [](const at::Tensor& x) { \\
  auto y = at::empty_like(x); EXEC_NPU_CMD(name, x, y); return y; }
void every_kind(at::Tensor x, std::optional<at::Tensor> bias, at::IntArrayRef sizes,
                at::Scalar alpha, at::TensorList parts, double eps, int64_t axis) {
  EXEC_NPU_CMD(aclnnAny, x, bias, sizes, alpha, parts, eps, axis, at::kHalf, true, "mean");
}
TORCH_LIBRARY_IMPL(myops, PrivateUse1, m) {}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("own", BOUND(aclnnReluCustom));
  m.def("built_in", BOUND(aclnnRelu));
  m.def("leftover", BOUND(aclnnLeftover));
}
""",
}
SOURCES = {
    "kernel/relu.h": "void relu_custom(float* x, float* y, long count);",
    "kernel/relu.cpp": STRINGS["kernel_src"],
    # All of torch/extension.h takes four times as long, and the project's binding includes that.
    "kernel/bind.cpp": """
#include <ATen/ops/empty_like.h>
#include <torch/csrc/utils/pybind.h>
#include "relu.h"
PYBIND11_MODULE(my_ops, m) {
  m.def("built_in", [](at::Tensor x) { return x.relu(); });
  m.def("own", [](at::Tensor x) {
    auto y = at::empty_like(x);
    relu_custom(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
    return y;
  });
}
""",
}


def model(module, result):
    return (
        f"import torch\nimport {module} as ops\n\nclass ModelNew(torch.nn.Module):\n"
        f"    def forward(self, x):\n        return {result}\n"
    )


def project(result="ops.own(x)", **changes):
    strings = STRINGS | {"model_src": model("custom_ops_lib", result)} | changes
    return "".join(f"{name} = r'''{text}'''\n" for name, text in strings.items() if text != "-")


def submission(result="ops.own(x)", files=None, **fields):
    files = SOURCES | {"ModelNew.py": model("my_ops", result)} | (files or {})
    sources = [{"path": path, "content": text} for path, text in files.items() if text != "-"]
    return json.dumps({"sources": sources, **fields}, indent=2)


@pytest.mark.parametrize("answer", [project(), submission()], ids=["project", "direct"])
@pytest.mark.parametrize(
    "frame", ["{}", "Here it is:\n```\n{}\n```\nDone.", "<think>ModelNew = 1</think>\n{}\nDone."]
)
def test_an_answer_is_found(answer, frame):
    assert ASCENDC.extract(frame.format(answer)).strip() == answer.strip()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (submission()[:-30], "not a valid submission"),
        (submission(files={"../escape.h": ""}), "leaves the answer's folder"),
        (submission(build={"build_dir": "/usr/lib"}), "leaves the answer's folder"),
        (submission(files={"kernel": ""}), "both a file and a folder"),
        (submission(files={"kernel/relu.cpp": "-"}), "another with kernels"),
        (submission(files={"ModelNew.py": "-"}), "ModelNew.py is not among"),
        (submission(files={"x.cpp": "PYBIND11_MODULE(other, m) {}"}), "several modules"),
        (submission(files={"x.h": 3}), "wrong type"),
        (submission(entry={"model": "ModelNew.py"}), "not FILE::CLASS"),
    ],
    ids=lambda value: value[:30] if len(value) < 50 else "",
)
def test_a_malformed_submission_is_refused(answer, cause):
    with pytest.raises(CodeRejected, match=cause):
        direct.read(ASCENDC.extract(answer))


def test_submissions_that_differ_only_in_python_share_a_build():
    one, other = (direct.read(submission(result)) for result in ("ops.own(x)", "ops.own(-x)"))

    assert one.project == other.project
    assert "ops.own(-x)" in other.files["ModelNew.py"]


@pytest.mark.parametrize(
    ("script", "is_ours"),
    [
        ("cmake_that_is_absent", True),
        ("echo 'a.cpp:1:2: error: #error command not found'; exit 1", False),
        ("echo 'kbctl: missing everything'; exit 1", False),
    ],
)
def test_only_a_missing_tool_is_blamed_on_the_machine(tmp_path, script, is_ours):
    with pytest.raises(tools.StepFailed) as failure:
        tools.step(tmp_path, "bash", "-c", script)

    assert bool(ASCENDC.missing_from_toolchain(str(failure.value))) == is_ours


def test_without_cann_nothing_is_judged(tmp_path, monkeypatch):
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    (tmp_path / "answer.txt").write_text(project())

    ended = kbctl("eval", "relu", tmp_path / "answer.txt", "--build-only")

    assert ended.returncode == 2
    assert "needs CANN" in ended.stderr


CASES = {
    "project": (Status.PASSED, project(), ""),
    "project_wrong": (Status.WRONG_OUTPUT, project("ops.own(-x)"), ""),
    "built_in_operator": (Status.NO_KERNEL, project("ops.built_in(x)"), ""),
    "built_in_beside_own": (Status.NO_KERNEL, project("(ops.own(-x), ops.built_in(x))[1]"), ""),
    "leftover_operator": (Status.RUNTIME_ERROR, project("ops.leftover(x)"), "aclnnLeftover"),
    "host_error": (
        Status.BUILD_FAILED,
        project(host_operator_src="void f() {\nint a = b;\n}"),
        "int a = b;",
    ),
    "kernel_error": (Status.BUILD_FAILED, project(kernel_src="\nint c = d;"), "int c = d;"),
    "no_binary": (Status.BUILD_FAILED, project(kernel_src=""), "no kernel binary"),
    "bad_json": (Status.BUILD_FAILED, project(project_json_src="[{"), "is not JSON"),
    "string_absent": (Status.BUILD_FAILED, project(kernel_src="-"), "does not define kernel_src"),
    "cut_short": (Status.BUILD_FAILED, f"```python\n{project()[:300]}", "unterminated"),
    "model_error": (Status.BUILD_FAILED, project("("), "SyntaxError"),
    "another_chip": (
        Status.UNJUDGED,
        project("torch._assert(False, 'socVersion [ascend910_93] does not support opType [A]')"),
        "ascend910_93",
    ),
    "prose": (Status.NO_CODE, "I cannot write AscendC.", ""),
    "direct": (Status.PASSED, submission(), ""),
    "direct_library_call": (Status.NO_KERNEL, submission("ops.built_in(x)"), ""),
    "direct_beside_numpy": (
        Status.NO_KERNEL,
        submission("(ops.own(-x), torch.from_numpy(x.numpy().clip(0)))[1]"),
        "",
    ),
    "direct_kernel_error": (
        Status.BUILD_FAILED,
        submission(files={"kernel/relu.cpp": "int e = f;"}),
        "int e = f;",
    ),
}


@pytest.fixture(scope="module")
def cann(tmp_path_factory):
    if not HEADERS.is_dir():
        pytest.skip("no torch_npu headers: run .ci/tools/torch_npu.sh")
    root = tmp_path_factory.mktemp("ascend")
    home, packages = shutil.copytree(DATA / "cann", root / "cann"), root / "site-packages"
    package, info = packages / "torch_npu", packages / "double-1.dist-info"
    leftover = home / "opp/vendors/customize/op_api/lib"
    for folder in (package / "lib", info, home / "lib64", leftover):
        folder.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "include").symlink_to(HEADERS.resolve())
    shutil.copy(DATA / "ascend_double.py", packages)
    (info / "METADATA").write_text("Name: double\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[kbctl.platforms]\ndouble = ascend_double:Double\n"
        "[kbctl.languages]\ndoublec = ascend_double:DoubleC\n"
    )

    def library(path, *flags):
        subprocess.run(
            ["c++", "-shared", "-fPIC", DATA / "runtime.cpp", "-o", path, *flags], check=True
        )

    library(package / "lib/libtorch_npu.so")
    for name in ["opapi", *direct.LIBRARIES]:
        shutil.copy(package / "lib/libtorch_npu.so", home / f"lib64/lib{name}.so")
    renamed = [f"-DaclnnRelu{end}=aclnnLeftover{end}" for end in ("", "GetWorkspaceSize")]
    library(leftover / "libcust_opapi.so", *renamed)
    (home / "opp/vendors/config.ini").write_text("load_priority=customize\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASCEND_HOME_PATH", str(home))
        patch.setenv("ASCEND_OPP_PATH", str(home / "opp"))
        patch.setenv("LD_LIBRARY_PATH", str(home / "lib64"), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(packages), prepend=os.pathsep)
        yield home


@pytest.fixture(scope="module")
def records(cann, sweep, tmp_path_factory):
    tasks = tmp_path_factory.mktemp("tasks")
    (tasks / "relu.py").write_text(task("return torch.relu(x)"))
    answers = {"relu": {name: answer for name, (_, answer, _) in CASES.items()}}
    return sweep("doublec", answers, "--task-dir", tasks, platform="double")


@pytest.mark.parametrize("name", CASES)
def test_case(records, name):
    status, _, words = CASES[name]
    record = records["relu", name]

    assert record["status"] == status, record["message"] + record["log"]
    assert words in record["message"]


def test_build_only_needs_no_npu_and_no_import(records, tmp_path):
    (tmp_path / "answer.txt").write_text(project() + "model_src += 'import a_driver'")

    ended = kbctl("eval", "relu", tmp_path / "answer.txt", "--language", "doublec", "--build-only")

    assert ended.stdout.split() == ["built"], ended.stderr
