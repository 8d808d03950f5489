"""The readers of other suites, on tiny problems in their formats."""

import json
import sys

import pytest
import torch
from support import job, judge, kbctl

from kbctl.planning import catalog
from kbctl.planning.answer_files import read_answer
from kbctl.planning.language_detection import marked_language
from kbctl.planning.plan import SweepSelection, plan_sweep
from kbharness.errors import UserError
from kbharness.formats.response import extract
from kbharness.problems.task import Task
from kbharness.problems.tolerance import Tolerance

REFERENCE = """
import torch

def get_inputs(axes, device):
    return {"rows": torch.randint(0, axes["tokens"], (axes["picked"],), device=device)}

def run(x, norm_weight, rows, scale):
    return x[rows] * norm_weight * scale, x.sum(1)
"""
DEFINITION = {
    "name": "pick_rows",
    "axes": {
        "batch": {"type": "var"},
        "picked": {"type": "var"},
        "width": {"type": "const", "value": 24},
        "tokens": {"type": "expr", "expression": "batch * 6 / 2"},
    },
    "inputs": {
        "x": {"shape": ["tokens", "width"], "dtype": "float32"},
        "norm_weight": {"shape": ["24"], "dtype": "float32"},
        "rows": {"shape": ["picked"], "dtype": "int64"},
        "scale": {"shape": None, "dtype": "float32"},
    },
    "outputs": {
        "y": {"shape": ["picked", "width"], "dtype": "float32"},
        "sums": {"shape": ["tokens"], "dtype": "float32"},
    },
    "custom_inputs_entrypoint": "get_inputs",
    "reference": REFERENCE,
}
ORIGINS = {"x": {"type": "random"}, "rows": {"type": "custom"}}
WORKLOADS = [
    {
        "axes": {"batch": 4, "picked": 50},
        "inputs": ORIGINS | {"scale": {"type": "scalar", "value": 2}},
    },
    {
        "axes": {"batch": 3, "picked": 70},
        "inputs": ORIGINS | {"scale": {"type": "scalar", "value": 0.5}},
        "tolerance": {"max_atol": 0.001, "max_rtol": 0.05},
    },
]
RETURNS = "def run(x, w, rows, scale):\n    return {'sums': x.sum(1), 'y': x[rows] * w * scale}\n"
FILLS = (
    "def go(x, w, rows, scale, y, sums):\n    y[:] = x[rows] * w * scale\n    sums += x.sum(1)\n"
)
# The garbage collector is off for as long as a call is timed.
UNCLOCKED = """
import gc, torch
def zeros(*args, make=torch.zeros, **options):
    assert gc.isenabled()
    return make(*args, **options)
torch.zeros = zeros
"""
CPP = """
#include <torch/extension.h>
#include "scale.h"
void go(torch::Tensor x, torch::Tensor w, torch::Tensor rows, double scale, torch::Tensor y,
        torch::Tensor sums) {
    y.copy_(x.index_select(0, rows) * w * SCALED("\\n", scale));
    sums.copy_(x.sum(1));
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("go", &go); }
"""


def write(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\r\n" for row in rows), encoding="utf-8-sig")
    return path


def solution(entry, files, fills=True, **fields):
    spec = {"languages": ["pytorch"], "entry_point": entry, "destination_passing_style": fills}
    sources = [{"path": path, "content": content} for path, content in files.items()]
    return {"definition": "pick_rows", "author": "a", "spec": spec, "sources": sources} | fields


@pytest.fixture
def problem(tmp_path):
    write(tmp_path / "L1/001/workload.jsonl", *WORKLOADS)
    return write(tmp_path / "L1/001/definition.json", DEFINITION).parent


def test_a_problem_becomes_a_task_with_a_group_for_each_workload(problem):
    [found] = catalog.available(problem.parents[1]).values()
    assert (found.name, found.category) == ("pick_rows", "L1")
    assert catalog.find(str(problem)).source("full") == found.source("full")

    first, second = Task.load(found.source("full")).variants
    x, weight, rows, scale = second.get_inputs()
    assert (x.shape, rows.shape, scale) == ((9, 24), (70,), 0.5)
    assert torch.equal(weight, torch.ones(24)) and "batch=3, picked=70" in second.name
    assert first.published_tolerance == Tolerance(atol=0.01, rtol=0.01, matched_share=0.99)
    assert second.published_tolerance == Tolerance(atol=0.001, rtol=0.05, matched_share=0.99)


def test_flashinfer_benchs_tree_has_its_own_draws_and_rule(tmp_path):
    write(tmp_path / "definitions/pick/pick_rows.json", DEFINITION)
    write(tmp_path / "definitions/pick/no_workloads.json", DEFINITION | {"name": "idle"})
    write(tmp_path / "workloads/pick/pick_rows.jsonl", {"solution": None, "workload": WORKLOADS[0]})

    [found] = catalog.available(tmp_path).values()
    [variant] = Task.load(found.source("full")).variants
    assert found.category == "pick" and variant.get_inputs()[1].std() > 0.3
    assert variant.published_tolerance == Tolerance(atol=0.01, rtol=0.01, either=True)


@pytest.mark.parametrize(
    ("file", "rows", "words"),
    [
        ("definition.json", [DEFINITION | {"axes": {}}], "x has the unknown axis tokens"),
        ("definition.json", [[1]], "not a valid definition"),
        ("workload.jsonl", [WORKLOADS[0], {"axes": {}, "inputs": {}}], "line 2.*axis batch"),
        ("definition.json", [DEFINITION | {"name": ""}], "cannot be a task's name"),
        ("definition.json", [DEFINITION | {"axes": {"n": {"type": "const"}}}], "needs a value"),
        ("workload.jsonl", [WORKLOADS[0] | {"inputs": {"a": {"type": "scalar"}}}], "needs a value"),
        ("workload.jsonl", [], "holds no workload"),
    ],
)
def test_a_broken_problem_is_refused_with_the_cause(problem, file, rows, words):
    write(problem / file, *rows)
    with pytest.raises(UserError, match=words):
        catalog.find(str(problem)).source("full")


def test_solutions_of_every_kind_are_judged(problem):
    source = catalog.find(str(problem)).source("full")
    package = {"src/main.py": "from .inner import go", "src/inner.py": FILLS}
    header = "#define SCALED(text, value) \\\n    (sizeof(text) == 2 ? value : 0)"
    solutions = {
        "returns": solution("k.py::run", {"k.py": RETURNS + "Model = None\n"}, fills=False),
        "fills": solution("k.py::go", {"k.py": FILLS}),
        "package": solution("src/main.py::go", package),
        "cpp": solution("main.cpp::go", {"main.cpp": CPP, "scale.h": header}),
        "outputs made before the clock": solution("k.py::go", {"k.py": FILLS + UNCLOCKED}),
        "one scale": solution("k.py::go", {"k.py": FILLS.replace("* scale", "* 2")}),
    }
    jobs = [job(name, source, json.dumps(one)) for name, one in solutions.items()]
    records = judge(jobs, own_work=False, timed=False)

    wrong = records.pop("one scale")
    assert wrong.status == "wrong_output" and wrong.message.startswith("On group 1 (batch=3")
    assert {name: record.message for name, record in records.items() if record.message} == {}
    assert {record.status for record in records.values()} == {"passed"}


def test_the_code_and_not_the_spec_gives_a_solutions_language():
    text = json.dumps(solution("k.py::run", {"k.py": "import torch\nimport triton\n"}))
    assert marked_language(text).name == "triton"
    assert extract(text).startswith("import torch\nimport triton\n")
    assert "is outside" in extract(json.dumps(solution("../k.py::run", {"../k.py": ""})))


@pytest.mark.parametrize(("file", "language"), [("k.cu", "cuda"), ("k.cpp", "cpp")])
def test_a_compiled_solution_without_a_kernel_has_the_language_of_its_file(file, language):
    assert marked_language(json.dumps(solution(f"{file}::go", {file: CPP}))).name == language


def test_a_folder_stands_for_its_solution_whose_sources_may_lie_beside_it(tmp_path):
    (tmp_path / "k.py").write_text(FILLS)
    write(tmp_path / "solution.json", solution("k.py::go", {"k.py": None}))
    assert extract(read_answer(tmp_path)).startswith(FILLS)
    write(tmp_path / "another.json", solution("k.py::go", {"k.py": FILLS}))
    with pytest.raises(UserError, match="2 solutions"):
        read_answer(tmp_path)


def test_a_sweep_of_solutions_keeps_them_and_uses_the_suites_tolerance(problem, tmp_path):
    for name, factor in (("a", 1.005), ("b", 1.04)):
        code = FILLS.replace("* scale", f"* scale * {factor}")
        write(tmp_path / f"solutions/{name}.json", solution("k.py::go", {"k.py": code}))
    write(tmp_path / "solutions/log.json", {"best": solution("k.py::go", {"k.py": ""})})
    write(problem / "workload.jsonl", WORKLOADS[1], WORKLOADS[0])
    places = ["--task-dir", problem.parent, "--responses", tmp_path / "solutions"]

    ended = kbctl("sweep", *places, "--protocol", "paper", "--out", tmp_path / "run")

    assert ended.returncode == 0, ended.stderr
    rows = map(json.loads, (tmp_path / "run/records.jsonl").read_text().splitlines())
    statuses = {row["sample"]: [one["status"] for one in row["variants"]] for row in rows}
    assert statuses == {0: ["passed", "passed"], 1: ["passed", "wrong_output"]}
    selection = SweepSelection(platforms=["cpu"], task_dir=problem.parent)
    kept, given = (
        plan_sweep(tmp_path / folder, selection) for folder in ("run/responses", "solutions")
    )
    assert [(one.key, one.response_hash) for one in kept.candidates] == [
        (one.key, one.response_hash) for one in given.candidates
    ]


def test_an_npukernelbench_task_carries_its_cases(tmp_path):
    cases = write(tmp_path / "npukernelbench_level1/1_abs.json", {"shape": [2, 3]}, {"shape": []})
    cases.write_bytes(cases.read_bytes().replace(b"\n", b"\n  \n"))
    cases.with_suffix(".py").write_text(
        "import json, os, torch\nModel = torch.nn.Identity\nget_init_inputs = list\n"
        "def get_input_groups():\n"
        "    with open(os.path.splitext(__file__)[0] + '.json', encoding='utf-8') as lines:\n"
        "        return [[torch.randn(json.loads(line)['shape'])] for line in lines]\n"
    )
    source = catalog.available(tmp_path)["1_abs"].source("full")
    cases.unlink()

    variants = Task.load(source).variants
    assert [variant.get_inputs()[0].shape for variant in variants] == [(2, 3), ()]
    assert variants[1].published_tolerance == Tolerance(atol=1e-4, rtol=1e-4)


KERNELBOOK_ROW = {
    "uuid": 7,
    "entry_point": "Wide",
    "triton_code": "",
    "python_code": "import torch\nclass Wide(torch.nn.Linear):\n    pass\n"
    "def get_inputs():\n    return [torch.rand([4, 4])]\n"
    "def get_init_inputs():\n    return [[4], {'out_features': 9}]\n",
}


AS_PANDAS_WRITES_IT = KERNELBOOK_ROW | {"uuid": 7.0, "stars": float("nan")}


@pytest.mark.parametrize("rows", [[KERNELBOOK_ROW], [[KERNELBOOK_ROW]], [AS_PANDAS_WRITES_IT]])
def test_a_row_of_kernelbook_is_a_task(tmp_path, rows):
    path = write(tmp_path / "book.jsonl", *rows)
    assert list(catalog.available(path)) == list(catalog.available(tmp_path)) == ["Wide_7"]

    task = Task.load(catalog.available(path)["Wide_7"].source("full"))
    model = task.model_class(*task.get_init_inputs(), **task.get_init_keywords())
    assert model(*task.variants[0].get_inputs()).shape == (4, 9)


def test_a_broken_row_of_kernelbook_is_named(tmp_path):
    path = write(tmp_path / "book.jsonl", KERNELBOOK_ROW | {"python_code": "class Wide(:"})

    with pytest.raises(UserError, match=r"Wide_7 in .*book.jsonl is not valid Python"):
        catalog.available(path)["Wide_7"].source("full")


def test_a_row_of_kernelbook_that_lacks_its_code_is_placed(tmp_path):
    path = write(tmp_path / "book.jsonl", KERNELBOOK_ROW, {"entry_point": "Narrow"})

    with pytest.raises(UserError, match=r"book.jsonl, line 2: .* `python_code`"):
        catalog.available(path)


def test_parquet_without_pyarrow_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    (tmp_path / "book.parquet").write_bytes(b"PAR1 python_code PAR1")
    with pytest.raises(UserError, match=r"kbctl\[suites\]"):
        catalog.available(tmp_path)
