"""The worked examples pass our own strict judge, wherever this machine can run their language."""

import ast
import json
import re
from dataclasses import replace

import pytest
from support import job, judge

from kbctl.generation.prompts import examples
from kbctl.generation.prompts.strategies import Prompter, find_strategy
from kbharness.errors import UserError
from kbharness.formats.key import Form
from kbharness.formats.record import Status
from kbharness.languages import LANGUAGES
from kbharness.platforms import PLATFORMS

SLOW_TO_BUILD = {"sycl": ["deviation_norm"]}


@pytest.mark.parametrize("language", list(LANGUAGES), ids=lambda language: language.name)
@pytest.mark.slow
def test_the_examples_pass(language):
    places = [
        name for name in language.platforms + language.emulated_on if PLATFORMS[name].devices()
    ]
    if not places:
        pytest.skip(f"needs a device for {language.name}")
    try:
        language.require_toolchain()
    except UserError as missing:
        pytest.skip(str(missing))
    names = SLOW_TO_BUILD.get(language.name, examples.tasks())
    shown = [examples.example(language.name, name) for name in names]

    records = judge(
        [job(one.name, one.source, one.answer, language.name, places[0]) for one in shown]
    )

    verdicts = {name: (record.status, record.message) for name, record in records.items()}
    assert verdicts == dict.fromkeys(names, (Status.PASSED, ""))


@pytest.mark.parametrize("language", ["cpp", "triton", "cuda"])
@pytest.mark.slow
def test_the_example_for_other_forms_passes_in_them(language):
    platform = "cuda" if language == "cuda" else "cpu"
    if not PLATFORMS[platform].devices():
        pytest.skip(f"needs a device for {language}")
    form = Form(precision="fp16", backward=True)
    shown = examples.example_in_form(form, language)
    made = job("example", shown.source, shown.answer, language, platform)

    record = judge([replace(made, key=replace(made.key, **form.to_dict()))])["example"]

    assert (record.status, record.message) == (Status.PASSED, "")


@pytest.mark.parametrize("name", examples.tasks())
def test_an_ascendc_example_has_the_strings_and_names_that_its_prompt_would_ask_for(name):
    prompt = Prompter(find_strategy("zero_shot")).first(examples.tasks()[name], "ascendc", "full")
    operator, kernel = re.search(
        r"operator `(\w+)` and its kernel function `(\w+)`", prompt
    ).groups()
    code = examples.example("ascendc", name).answer.removeprefix("```python").removesuffix("```\n")
    strings = {line.targets[0].id: line.value.value for line in ast.parse(code).body}

    assert list(strings) == re.findall(r"^- `(\w+_src)`", prompt, re.MULTILINE)
    assert json.loads(strings["project_json_src"])[0]["op"] == operator
    assert f"void {kernel}(" in strings["kernel_src"]
    assert f"EXEC_NPU_CMD(aclnn{operator}," in strings["python_bind_src"]
