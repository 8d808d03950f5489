import re

import pytest
from support import ROOT

from kbctl.generation.prompts import examples
from kbctl.generation.prompts.strategies import Prompter, Strategy, find_strategy
from kbharness.errors import UserError
from kbharness.languages import LANGUAGES
from kbharness.problems.readers import builtin_tasks

NAMES = [language.name for language in LANGUAGES]


@pytest.mark.parametrize("language", NAMES)
@pytest.mark.parametrize(
    ("strategy", "shown"),
    [("zero_shot", []), ("add_shot", ["add"]), ("selected_shot", ["l1_loss"])],
)
def test_a_strategy_shows_the_task_and_its_example(language, strategy, shown):
    task = builtin_tasks()["huber_loss"]

    text = Prompter(find_strategy(strategy)).first(task, language, "full")

    answers = {name: examples.example(language, name).answer for name in examples.tasks()}
    assert [name for name, answer in answers.items() if answer in text] == shown
    assert task.source("full") in text


def test_every_category_has_the_nearest_example_that_the_docs_state():
    stated = re.findall(
        r"^\| `(\w+)` \|.*\| ([a-z, ]+) \|$", (ROOT / "docs/prompts.md").read_text(), re.M
    )

    assert set(examples.NEAREST) == {task.category for task in builtin_tasks().values()}
    assert {
        category: name
        for name, categories in stated
        if name in examples.tasks()
        for category in categories.split(", ")
    } == examples.NEAREST
    assert not examples.tasks().keys() & builtin_tasks().keys()


def test_a_prompt_states_the_device_the_size_and_the_rules_in_force(cli):
    words = ("prompt", "relu", "--language", "triton")

    strict = cli(*words, "--target-device", "an H100").stdout
    paper = cli(*words, "--platform", "cpu", "--protocol", "paper", "--tolerance", 0.001).stdout

    assert all(text in strict for text in ("for an H100", "dim = 393216", "kernel of your own"))
    assert all(text in paper for text in ("dim = 16384", "rtol of 0.001"))
    assert "kernel of your own" not in paper


def test_a_template_file_extends_a_built_in_one(cli, generate, tmp_path):
    template = tmp_path / "terse.jinja"
    text = '{% extends "add_shot.jinja" %}\r\n{% block goal %}Go, {{ name }}.{% endblock %}\r\n'
    template.write_text(text, encoding="utf-8-sig")

    shown = cli("prompt", "relu", "--language", "cpp", "--prompt", template).stdout
    generate("--prompt", template)
    template.write_text("{{ source }}")

    assert shown.startswith("Go, relu.")
    assert "A worked example: add" in shown
    with pytest.raises(UserError, match="template_hash"):
        generate("--prompt", template)


def test_an_entry_point_adds_a_strategy(cli, tmp_path, monkeypatch):
    (tmp_path / "plugin_prompts.py").write_text("def brief(name, **_): return f'Write {name}.'")
    (metadata := tmp_path / "plugin-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[kbctl.prompts]\nbrief = plugin_prompts:brief\n")
    monkeypatch.syspath_prepend(tmp_path)

    assert cli("prompt", "relu", "--language", "cpp", "--prompt", "brief").stdout == "Write relu.\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n{% if %}", "line 2"),
        ("{{ sorce }}", "'sorce' is undefined. The variables are name, category, source, "),
        (" ", "empty prompt"),
    ],
)
def test_a_bad_template_costs_nothing(generate, server, tmp_path, text, message):
    (tmp_path / "bad.jinja").write_text(text)

    with pytest.raises(UserError, match=message):
        generate("--prompt", tmp_path / "bad.jinja")

    assert not server.requests


def test_the_manual_lists_every_variable_of_a_template():
    names = Strategy("names", lambda **variables: " ".join(variables))
    page = (ROOT / "docs" / "prompts.md").read_text()
    table = page.partition("| Variable | Value |")[2].partition("\n\n")[0]

    given = Prompter(names).first(builtin_tasks()["relu"], "cpp", "small").split()

    assert set(given) <= set(re.findall(r"`(\w+)", table))


def test_a_misspelt_strategy_gets_a_hint():
    with pytest.raises(UserError, match="Did you mean selected_shot"):
        find_strategy("select_shot")
