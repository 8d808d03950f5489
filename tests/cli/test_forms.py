"""--precision, --shapes and --backward, from the prompt to the report."""

import json

import pytest
from support import kbctl, task

from kbctl.generation.folder import merged_settings
from kbctl.generation.prompts.strategies import Prompter, find_strategy
from kbctl.planning.plan import SweepSelection, plan_sweep
from kbharness.errors import UserError
from kbharness.formats.key import Form
from kbharness.problems.readers import outside_task

SIZED = "rows = 8\nVARIED_SIZES = {'rows': range(1, 17)}\n"


@pytest.fixture
def folders(tmp_path):
    (tmp_path / "tasks").mkdir()
    for name, forward in (("double", "return x * 2"), ("largest", "return x.argmax(1)")):
        (tmp_path / f"tasks/{name}.py").write_text(task(forward, "torch.rand(rows, 9)") + SIZED)
        path = tmp_path / f"responses/m/cpp/{name}/0.txt"
        path.parent.mkdir(parents=True)
        path.write_text("class ModelNew(Model):\n    pass\n")
    return tmp_path


def test_the_prompt_says_what_each_setting_asks(folders):
    def prompt(**form):
        prompter = Prompter(find_strategy("zero_shot"), form=Form(**form))
        return prompter.first(outside_task(folders / "tasks/double.py"), "triton", "full")

    plain, asked = prompt(), prompt(precision="bf16", shapes="varied", backward=True)
    for words in ("torch.bfloat16", "Each size in `VARIED_SIZES`", "torch.autograd.Function"):
        assert words in asked and words not in plain
    for words in ("without gradients", "keep the shapes"):
        assert words in plain and words not in asked


def test_a_sweep_follows_the_form_that_its_responses_were_asked_in(folders):
    (folders / "responses/settings.json").write_text('{"precision": "fp16", "backward": true}')

    def form(**flags):
        selection = SweepSelection(platforms=["cpu"], task_dir=folders / "tasks", form=flags)
        return plan_sweep(folders / "responses", selection).candidates[0].key.form

    assert form() == Form(precision="fp16", backward=True)
    assert form(backward=False) == Form(precision="fp16")
    with pytest.raises(UserError, match="precision is fp16, not fp32"):
        merged_settings(folders / "responses", {"sizes": {}, **Form().to_dict()})


def test_varied_shapes_are_refused_for_a_task_that_declares_none(tmp_path):
    (tmp_path / "fixed.py").write_text(task("return x"))
    with pytest.raises(UserError, match="which sizes of fixed may vary"):
        outside_task(tmp_path / "fixed.py").in_form(Form(shapes="varied")).source("full")


def test_a_sweep_records_its_form_and_names_the_tasks_that_it_leaves_out(folders):
    places = ["--responses", folders / "responses", "--task-dir", folders / "tasks"]
    places += ["--out", folders / "run", "--protocol", "paper"]
    ended = kbctl("sweep", *places, "--precision", "bf16", "--shapes", "varied", "--backward")

    assert ended.returncode == 0, ended.stderr
    assert "do not run in this form: largest." in " ".join(ended.stdout.split())
    lines = (folders / "run/records.jsonl").read_text().splitlines()
    record = {row["task"]: row for row in map(json.loads, lines)}["double"]
    assert (record["precision"], record["shapes"], record["backward"]) == ("bf16", "varied", True)
    assert [variant["status"] for variant in record["variants"]] == ["passed"] * 5
    assert "its precision is bf16, not fp32" in kbctl("sweep", *places).stderr
