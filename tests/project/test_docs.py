"""The docs, followed to the letter."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import typer
from documentation import blocks, documented_commands
from doubles.model_server import serving
from support import ROOT, command, kbctl

from kbctl.cli.main import app
from kbctl.common.config import load_config
from kbctl.generation.endpoint import Endpoint
from kbctl.runs.store import Run
from kbharness.formats.record import Record

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
STORED_DEMO = ROOT / "tests" / "data" / "run-v1"
PROGRAMS = {"kbctl": command(), "python": [sys.executable]}


@pytest.fixture
def follow(tmp_path):
    """Runs a page's commands as in a checkout, and gives what each printed."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def run(page, **variables):
        printed = []
        for program, *words in documented_commands(page):
            ended = subprocess.run(
                [*PROGRAMS[program], *words],
                cwd=tmp_path,
                env=os.environ | {"TORCH_EXTENSIONS_DIR": str(tmp_path / "built")} | variables,
                capture_output=True,
                text=True,
            )
            assert ended.returncode == 0, ended.stderr
            printed.append(ended.stdout)
        return printed

    return run


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def typed_in(text):
    """What follows `kbctl` in code. Prose may start with that name too."""
    fenced = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text)
    shell = "".join(block for tag, block in fenced if tag in ("", "sh", "console"))
    in_blocks = re.findall(r"(?m)^(?:\$ )?kbctl ([a-z][^#\n]*)", shell)
    return in_blocks + re.findall(r"`kbctl ([a-z][^`]*)`", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page

        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_documented_command_has_its_options():
    lines = [line for page in PAGES for line in typed_in(page.read_text())]

    assert len(lines) > 30
    for line in lines:
        words, found = line.split(), typer.main.get_command(app)
        while words and hasattr(found, "commands"):
            found = found.commands[words.pop(0)]
        known = {name for option in found.params for name in option.opts}
        assert set(re.findall(r"--[a-z-]+", line)) <= known, line


@pytest.mark.slow
def test_getting_started(follow):
    source, verdict, _, report = follow("getting-started.md")

    assert "class Model" in source
    assert verdict.startswith("passed\n")
    assert re.search(r"careful +activation +\| +1 +100.0% +100.0%", report)


def test_the_failure_in_getting_started_reads_as_shown():
    (shown,) = (block for block in blocks("getting-started.md", "console") if "Judging" in block)
    typed, _, expected = shown.partition("\n")

    ended = kbctl(*shlex.split(typed)[2:], cwd=ROOT)

    assert ended.stderr + ended.stdout == expected


@pytest.mark.slow
def test_comparing_models(follow, tmp_path):
    scores, _, comparison, shown, published, rerun, latex, _ = follow("comparing-models.md")

    assert re.search(r"hasty +\| +4 +75.0% +25.0% +75.0%", scores)
    assert "Only B solves: mse_loss, relu, softmax." in comparison
    assert "wrong_output" in shown
    assert re.search(r"hasty +\| +1 +100.0% +100.0%", published)
    assert "0 of 2 verdicts changed" in rerun
    assert r"\begin{tabular}" in latex
    assert len(list(Run(tmp_path / "published").rows())) == 8


@pytest.mark.slow
def test_improving_a_kernel(follow, tmp_path):
    (source,) = blocks("improving-a-kernel.md", "python")
    typed = blocks("improving-a-kernel.md", "console")[0].splitlines()[0]
    # The exported module builds itself with ninja, as it would in an activated environment.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])

    prompt, right, scores, exported, _ = follow("improving-a-kernel.md", PATH=path)
    wrong = kbctl(*shlex.split(typed)[2:], cwd=tmp_path)

    assert source == (ROOT / "examples/kernel/tasks/leaky_add.py").read_text()
    assert "leaky_relu" in prompt
    assert wrong.stdout.startswith("wrong_output") and "on signed inputs" in wrong.stdout
    assert right.startswith("passed\n")
    assert re.search(r"me +\| +1 +100.0% +50.0%", scores)
    assert "kernels/leaky_add.py" in exported
    assert "0.25f" in (tmp_path / "kernels/leaky_add.py").read_text()


@pytest.mark.slow
def test_tasks(follow):
    listing, source, audit = follow("tasks.md")

    assert {"matmul", "convolution"} <= {line.split()[1] for line in listing.splitlines()}
    assert source.startswith("# activation/relu, small")
    assert audit.startswith("2 of 2 tasks are sound")


def test_reports(follow, tmp_path):
    shutil.copytree(STORED_DEMO, tmp_path / "results/demo")

    table, latex, comparison, exported, shown, best = follow("reports.md")

    assert "build_failed" in shown and "kernels/test_relu.py" in best
    assert "SpeedUp_2@1" in table
    assert r"\begin{tabular}" in latex
    assert "Only B solves: mse_loss, relu, softmax." in comparison
    assert [(tmp_path / line).is_file() for line in exported.splitlines()] == [True, True]


@pytest.mark.slow
def test_prompts(follow, tmp_path):
    with serving() as server:
        variables = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "", "NO_PROXY": "127.0.0.1"}
        prompt, _, table = follow("prompts.md", **variables)

    assert "softmax" in prompt and "triton.jit" in prompt
    assert len(list((tmp_path / "answers").glob("[AB]/triton/*/[0-4].txt"))) == 2 * 15 * 5
    assert re.search(r"B +\| +1 +0.0%", table)


def test_the_template_and_the_endpoints_in_prompts(tmp_path):
    for tag in ("jinja", "yaml"):
        (tmp_path / f"mine.{tag}").write_text(*blocks("prompts.md", tag))

    prompt = kbctl("prompt", "relu", "--language", "cpp", "--prompt", tmp_path / "mine.jinja")
    endpoints = load_config(tmp_path / "mine.yaml", ["models"]).entries("endpoints", Endpoint)

    assert prompt.stdout.startswith("Fuse all of relu into one kernel.")
    assert [one.key_variable for one in endpoints.values()] == ["OPENROUTER_API_KEY", None]


def test_formats_explains_every_field_of_a_record():
    record = Record.from_dict(next(Run(STORED_DEMO).rows())).to_dict()
    page = (ROOT / "docs" / "formats.md").read_text()

    assert [name for name in record if f"`{name}`" not in page] == []


@pytest.mark.slow
def test_the_python_example():
    example = blocks("api.md", "python")[0]

    printed = subprocess.check_output([sys.executable, "-c", example], cwd=ROOT, text=True)

    lines = printed.splitlines()
    assert lines[0].startswith("passed The answer is correct.")
    assert sorted(lines[1:]) == ["0 passed", "1 no_code"]


@pytest.mark.slow
def test_training():
    program = "".join(blocks("training.md", "python"))
    variables = os.environ | {"KBCTL_SERVERS": "", "KBCTL_PLATFORM": "cpu"}

    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=variables)

    assert printed == b"[-0.8, -0.2]\n"
