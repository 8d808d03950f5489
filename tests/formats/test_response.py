"""Finding the candidate in responses as models really write them."""

import pytest

from kbharness.formats.response import extract

HEAD = 'import torch\nSOURCE = """\nkernel\n"""\next = load_inline("k", SOURCE)\n'
BODY = "class ModelNew(torch.nn.Module):\n    def forward(self, x):\n        return ext.run(x)\n"
CODE = HEAD + BODY
DRAFT = CODE.replace("ext.run", "ext.draft")
TASK = "import torch\nclass Model(torch.nn.Module):\n    pass\n"
USAGE = "model = ModelNew().cuda()\nprint(model(x))\n"


def fenced(code, tag="python"):
    return f"```{tag}\n{code}```\n"


def indented(text):
    return "".join(f"   {line}" for line in text.splitlines(keepends=True))


FORMS = {
    "bare": CODE,
    "fenced": f"Here it is:\n{fenced(CODE)}Done.",
    "no tag": fenced(CODE, ""),
    "wrong tag": fenced(CODE, "cuda"),
    "tildes": f"~~~python\n{CODE}~~~",
    "four backticks": f"````python\n{CODE}````",
    "fence after a sentence": f"Sure: ```python\n{CODE}```",
    "fence right after the code": f"```python\n{CODE.rstrip()}```\nThat is all.",
    "in a list": f"1. Save this:\n{indented(fenced(CODE))}2. Run it.",
    "unclosed": f"Here:\n```python\n{CODE}",
    "unclosed before another": f"```cpp\nint x;\n{fenced(CODE)}",
    "quoted task first": fenced(TASK) + "becomes\n" + fenced(CODE),
    "other languages around": fenced("int x;\n", "cpp") + fenced(CODE) + fenced("ls\n", "bash"),
    "usage after": fenced(CODE) + "Use it so:\n" + fenced(USAGE),
    "usage that defines a name": fenced(CODE) + fenced(f"from answer import load_inline\n{USAGE}"),
    "repeated many times": fenced(CODE) * 5000,
    "draft in thought": f"<think>\n{fenced(DRAFT)}No.</think>\n{fenced(CODE)}",
    "thought with no opening tag": f"Hmm ```python\nx = (\n</think>\n{fenced(CODE)}",
    "only in thought": f"<think>\n{fenced(CODE)}</think>\nSee above.",
    "corrected version": fenced(DRAFT) + "That has a bug. Fixed:\n" + fenced(CODE),
    "sketch after": fenced(CODE) + "In short:\n" + fenced("class ModelNew(nn.Module):\n    ...\n"),
    "split in two": fenced(HEAD) + "And the model:\n" + fenced(BODY),
    "split, with the task between": fenced(HEAD) + fenced("class Model: pass\n") + fenced(BODY),
    "no fence, with prose": f"Here is my answer, in full:\n\n{CODE}\nIt fuses the operations.\n",
    "no fence, then a list": f"{CODE}\n**Notes**\n\n1. It is fast.\n- It is short.\n",
    "inline code in prose": f"I use ```load_inline``` here.\n{fenced(CODE)}",
    "crlf": fenced(CODE).replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + CODE,
}


def lines(text):
    return [line for line in text.splitlines() if line]


@pytest.mark.parametrize("form", FORMS)
def test_the_answer_is_found(form):
    assert lines(extract(FORMS[form])) == lines(CODE)


@pytest.mark.parametrize("text", ["", "I cannot write ModelNew.", fenced(TASK), fenced(USAGE)])
def test_no_answer(text):
    assert extract(text) is None


def test_a_fence_inside_a_docstring_is_code():
    code = f'def helper():\n    """Use:\n    ```\n    helper()\n    ```\n    """\n{CODE}'

    assert extract(code) == code
    assert extract(f"Here:\n{fenced(code)}") == code


def test_code_that_does_not_parse_is_returned_for_the_compiler_to_refuse():
    broken = CODE.replace("(self, x):", "(self, x)")

    assert extract(fenced(broken)) == broken


def test_an_alias_defines_the_model():
    assert extract(fenced("class A: pass\nModelNew = A\n")) == "class A: pass\nModelNew = A\n"
