"""Our faults are never the model's, and one candidate's are never another's."""

import errno
import os
from unittest.mock import Mock

import pytest
from support import CORPUS, SETTINGS, answer, job, judge, task

from kbctl.scheduling.executors import pool
from kbharness.errors import UserError
from kbharness.formats.record import Status
from kbharness.formats.verdict import OutOfMemory
from kbharness.judge.faults import judging_memory, memory_fault, stop_if_disk_is_full
from kbharness.languages import LANGUAGES
from kbharness.platforms import Memory
from kbharness.platforms.cuda import toolkit_home
from kbharness.sandbox.limits import GIB

pytestmark = pytest.mark.xdist_group("faults")

TASK, RIGHT = task("return x + 1"), answer("return x + 1")
LARGE = task("return x + 1", "torch.rand(2**30)")
# Outside the sandbox, a task's parent is the zygote, whose parent is the harness.
KILLS_THE_HARNESS = "os.kill(int(open(f'/proc/{os.getppid()}/stat').read().split()[3]), 9)"
CASES = {
    "task_raises": (task("raise ValueError('broken task')"), RIGHT, Status.UNJUDGED),
    "task_too_large": (task("return x", "torch.rand(2**38)"), RIGHT, Status.UNJUDGED),
    "task_is_killed": ("import os\n" + task("os.kill(os.getpid(), 9)"), RIGHT, Status.UNJUDGED),
    "task_exits": (task("raise SystemExit"), RIGHT, Status.UNJUDGED),
    "task_prints": (task("print('{\"error\": 1}')\nreturn x + 1"), RIGHT, Status.PASSED),
    "killed_twice": (
        TASK,
        answer("os.kill(os.getpid(), 9)", before="import os"),
        Status.RUNTIME_ERROR,
    ),
    "hangs_on_import": (TASK, answer("pass", before="while True: pass"), Status.TIMED_OUT),
    "hangs_in_a_call": (TASK, answer("while True: pass"), Status.TIMED_OUT),
    "raises": (TASK, answer("return x.no_such_method()"), Status.RUNTIME_ERROR),
    "imports_nothing_real": (
        TASK,
        answer("pass", before="import not_a_module"),
        Status.BUILD_FAILED,
    ),
    "blames_the_disk": (
        TASK,
        answer("raise OSError(28, 'No space left on device')"),
        Status.RUNTIME_ERROR,
    ),
    "has_the_compiler_blame_the_disk": (
        TASK,
        answer(
            "pass",
            before="from torch.utils.cpp_extension import load_inline\n"
            "load_inline('x', '#error No space left on device')",
        ),
        Status.BUILD_FAILED,
    ),
    "blames_the_toolchain": (
        TASK,
        answer(
            "raise ToolchainFault", before="from kbharness.languages.base import ToolchainFault"
        ),
        Status.RUNTIME_ERROR,
    ),
    "forks": (TASK, answer("return x + 1", before="import os; os.fork()"), Status.PASSED),
    "test_code_under_main": (
        TASK,
        RIGHT + "if __name__ == '__main__':\n    1 / 0\n",
        Status.PASSED,
    ),
    "uses_the_tasks_names": (
        TASK + "step = 1\n",
        answer("return F.relu(x * 0) + x + step"),
        Status.PASSED,
    ),
    "redefines_the_inputs": (TASK, RIGHT + "def get_inputs():\n    1 / 0\n", Status.PASSED),
}


@pytest.fixture(scope="module")
def records():
    jobs = [job(name, *case[:2]) for name, case in CASES.items()]
    fatal = job("judge_dies", "import os\n" + task(KILLS_THE_HARNESS), RIGHT)
    return judge(jobs, own_work=False, timeout=4) | judge([fatal], sandbox=False)


@pytest.mark.parametrize("name", CASES)
def test_status(records, name):
    assert records[name].status is CASES[name][2], records[name].message


def test_what_is_unjudged_was_tried_again_and_says_why(records):
    assert records["task_raises"].attempt == records["killed_twice"].attempt == 2
    assert records["task_raises"].message == "The task failed. ValueError: broken task"
    assert "needs about 5120.0 GiB" in records["task_too_large"].message
    assert records["judge_dies"].status is Status.UNJUDGED
    assert records["judge_dies"].message.startswith("The harness died.")


def test_an_exception_is_shown_at_its_line(records):
    assert records["raises"].message == (
        "line 8: AttributeError: 'Tensor' object has no attribute 'no_such_method'\n"
        "    return x.no_such_method()"
    )


def test_a_reference_that_hangs_is_given_up_on(monkeypatch):
    def handle(self, worker, kind, value, real=pool.Pool._handle):
        # Until the trial begins, the harness may take as long as the machine needs.
        if kind == "trial":
            monkeypatch.setattr(pool, "MAX_SILENCE_SECONDS", 1)
        return real(self, worker, kind, value)

    monkeypatch.setattr(pool.Pool, "_handle", handle)
    monkeypatch.setattr("kbctl.scheduling.queue.MAX_ATTEMPTS", 1)

    records = judge([job("a", task("while True: pass"), RIGHT)])

    assert records["a"].status is Status.UNJUDGED


def device(free, ours=20, total=80):
    return Memory(total * GIB, free * GIB, used_here=ours * GIB)


@pytest.mark.parametrize(
    ("during", "after", "its_own", "status"),
    [
        pytest.param(device(1), device(58), True, Status.RUNTIME_ERROR, id="greedy candidate"),
        pytest.param(device(1), device(58), False, Status.RUNTIME_ERROR, id="starves the judge"),
        pytest.param(device(1), device(20), True, Status.UNJUDGED, id="another tenant"),
        pytest.param(device(1, 20, 24), device(3, 20, 24), True, Status.UNJUDGED, id="small card"),
        pytest.param(device(1, 70), device(9, 70), False, Status.UNJUDGED, id="greedy reference"),
    ],
)
def test_who_is_out_of_memory(during, after, its_own, status):
    failure = OutOfMemory("out of memory").ruling if its_own else None

    assert judging_memory(LARGE) == 36 * GIB
    assert memory_fault(LARGE, during, after, failure).status is status


def test_feedback_holds_nothing_of_ours(records):
    assert "broken task" not in records["task_raises"].feedback
    assert "no_such_method" in records["raises"].feedback
    assert "a speedup of" in records["forks"].feedback
    assert all(SETTINGS.secret not in record.feedback for record in records.values())


def test_a_toolkit_is_blamed_only_for_a_part_that_it_really_lacks(tmp_path, monkeypatch):
    for name in ("bin/nvcc", "include/cuda_runtime.h", "include/cublas_v2.h"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    missing = LANGUAGES["cuda"].missing_from_toolchain

    assert missing("fatal error: cusparse.h: No such file or directory") == "cusparse.h"
    assert missing("error: #error cublas_v2.h: No such file or directory") is None
    assert missing("fatal error: invented.h: No such file or directory") is None


def test_a_spent_quota_stops_the_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "posix_fallocate", Mock(side_effect=OSError(errno.EDQUOT, "")))

    with pytest.raises(UserError, match=f"Disk quota exceeded: {tmp_path}"):
        stop_if_disk_is_full("as: cannot write main.o: Disk quota exceeded", [tmp_path])


@pytest.mark.skipif(not toolkit_home(), reason="needs nvcc")
@pytest.mark.parametrize(
    ("machine", "asked", "status"),
    [
        ("99.0", "99.0", Status.UNJUDGED),
        ("3.5", "3.5", Status.UNJUDGED),
        ("9.0", "99.0", Status.BUILD_FAILED),
    ],
    ids=["unknown_to_torch", "unknown_to_nvcc", "the_answers_own_choice"],
)
@pytest.mark.slow
def test_an_architecture_that_cannot_be_built_for(machine, asked, status, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", machine)
    code = (CORPUS / "cases/cuda/relu_grid_stride.py").read_text()
    code = f"import os\nos.environ['TORCH_CUDA_ARCH_LIST'] = '{asked}'\n{code}"

    record = judge([job("relu", TASK, code, "cuda", "cuda")], build_only=True)["relu"]

    assert record.status is status
    assert asked in record.message
