"""Each folder layout, from files to the keys of a plan."""

import pytest
from support import task

from kbctl.common.settings import new_settings
from kbctl.planning.layouts import find_responses
from kbctl.planning.plan import SweepSelection, plan_sweep
from kbctl.runs.store import Run
from kbharness.errors import UserError

CUDA = 'load_inline("k", "", cuda_sources=SOURCE)'


def folder(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def keys(root, fields, platforms=("cuda",), **selection):
    plan = plan_sweep(root, SweepSelection(platforms=list(platforms), **selection))
    return sorted(tuple(getattr(c.key, name) for name in fields.split()) for c in plan.candidates)


@pytest.fixture
def kernelbench(tmp_path):
    names = ["level1/1_Square.py", "level1/10_Tensor.py", "level2/1_Conv.py"]
    return folder(
        tmp_path / "KernelBench", dict.fromkeys(names, task("return x")) | {"test.py": ""}
    )


def test_ours(tmp_path):
    names = ["org/a:7b/cuda/relu/0.txt", "b c/triton/relu/1.md", "b c/cpp/relu/0.py"]
    strays = ["b c/.DS_Store", "b c/triton/relu/._1.md", "b c/triton/relu/1.json", "notes.txt"]
    folder(tmp_path, dict.fromkeys(names + strays, "x"))

    assert keys(tmp_path, "model language platform size sample", ["cuda", "cpu"]) == [
        ("b c", "cpp", "cpu", "small", 0),
        ("b c", "triton", "cpu", "small", 1),
        ("b c", "triton", "cuda", "full", 1),
        ("org/a:7b", "cuda", "cuda", "full", 0),
    ]


@pytest.mark.parametrize("level", [".", "triton/add_shot", "triton/add_shot/0.2-0.95/org/m/run3"])
def test_multikernelbench_from_any_level_is_full_size(tmp_path, level):
    folder(tmp_path, {"triton/add_shot/0.2-0.95/org/m/run3/relu.txt": "x"})

    found = keys(tmp_path / level, "model prompt temperature top_p sample size", ["cpu"])

    assert found == [("org/m", "add_shot", 0.2, 0.95, 3, "full")]


def test_kernelbench(tmp_path, kernelbench):
    files = {
        "a/level_1_problem_1_sample_0_kernel.py": CUDA,
        "a/level_1_problem_10_sample_2_kernel.py": "only torch",
        "b_level2/problem_1_kernel.py": "import triton",
    }

    found = keys(
        folder(tmp_path / "runs", files), "model task language sample", task_dir=kernelbench
    )

    assert found == [
        ("a", "10_Tensor", "cuda", 2),
        ("a", "1_Square", "cuda", 0),
        ("b_level2", "1_Conv", "triton", 0),
    ]


def test_the_copies_in_a_run_read_as_the_originals(tmp_path, kernelbench):
    answers = folder(tmp_path / "gpt", {"level_2_problem_1_sample_0_kernel.py": CUDA})
    run = Run(tmp_path / "run")

    run.begin(
        plan_sweep(answers, SweepSelection(platforms=["cuda"], task_dir=kernelbench)),
        new_settings(),
    )

    assert [(r.model, r.task) for r in find_responses(run.responses_folder)] == [
        (r.model, r.task) for r in find_responses(answers)
    ]


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["m/cuda/rellu/0.txt"], "Did you mean relu"),
        (["m/cudda/relu/0.txt"], "Did you mean cuda"),
        (["m/cuda/relu/0.txt", "m/cuda/relu/0.md"], "same sample"),
        (["level_1_problem_1_sample_0_kernel.py"], "--task-dir"),
    ],
)
def test_mistakes(tmp_path, names, words):
    with pytest.raises(UserError, match=words):
        keys(folder(tmp_path, dict.fromkeys(names, "x")), "task")
