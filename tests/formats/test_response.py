"""Finding the candidate in responses as models really write them."""

import random

import pytest

from kbharness.formats.response import extract, statements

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


OUTLINES = {
    "bodies": "class ModelNew(Base):\n    def forward(self, x):\n        ...\n",
    "constructor": BODY.replace("    def", "    def __init__(self): ...\n    def"),
    "returned": BODY.replace("ext.run(x)", "..."),
    "kernel": f"import triton\n@triton.jit\ndef kernel(x):\n    ...\n{BODY}",
    "kernel that passes": f"def kernel(x):\n    pass  # As above.\n{BODY}",
    "source": CODE.replace("\nkernel\n", "..."),
    "function in the source": CODE.replace("kernel", "void run(T x) { ... }"),
    "comment in the source": CODE.replace("kernel", "void run(T x) {\n  // ... as above\n}"),
    "build": f"ext = load_inline(...)\n{BODY}",
    "parameters": f"import torch\n{BODY.replace('self, x', '...')}",
    "only the kernel": 'SOURCE = "void run() { ... }"\next = load_inline("k", SOURCE)\n',
}


@pytest.mark.parametrize("form", OUTLINES)
def test_an_outline_does_not_replace_the_answer(form):
    assert extract(f"{fenced(CODE)}In outline:\n{fenced(OUTLINES[form])}") == CODE
    assert extract(f"The plan:\n{fenced(OUTLINES[form])}{fenced(CODE)}") == CODE


def test_dots_in_an_index_do_not_make_an_outline():
    code = CODE.replace("run(x)", "run(x[..., 0])")

    assert extract(fenced(CODE) + fenced(code)) == code


KERNEL = "T run(T x) {\n  if (x.ok()) { return wrong(x); }\n}"
SOURCE = f'SOURCE = """\n{KERNEL}\n"""\n'
BUILD = 'ext = load_inline("k", SOURCE)\n'
FIRST = f"import torch\n{SOURCE}{BUILD}{BODY}"
JIT = f"import triton\n@triton.jit\ndef ext(x):\n    return wrong(x)\n{BODY}"


def right(text):
    return text.replace("wrong", "right")


@pytest.mark.parametrize(
    ("first", "reply"),
    [
        (FIRST, fenced(FIRST) + fenced(right(f"import torch\n{SOURCE}{BUILD}"))),
        (FIRST, fenced(FIRST) + fenced(right(SOURCE))),
        (FIRST, fenced(FIRST) + fenced(right(SOURCE) + "x = rand(3)\nprint(ext.run(x))\n")),
        (FIRST, fenced(FIRST) + fenced(SOURCE.replace("wrong", "worse")) + fenced(right(SOURCE))),
        (FIRST, fenced(FIRST) + fenced(right(KERNEL) + "\n", "cuda")),
        (FIRST, fenced(f"import torch\n{SOURCE}{BUILD}") + fenced(right(SOURCE)) + fenced(BODY)),
        (JIT, fenced(JIT) + fenced("@triton.jit\ndef ext(x):\n    return right(x)\n")),
    ],
    ids=["and build", "source", "with a trial", "twice", "C++", "before the model", "function"],
)
def test_a_later_block_corrects_the_kernel(first, reply):
    assert lines(extract(reply)) == lines(right(first))


def test_a_correction_brings_what_it_needs():
    fix = "import math\ndef ext(x):\n    return helper(x)\ndef helper(x):\n    return math.e\n"

    assert fix in extract(fenced(JIT) + fenced(fix))


@pytest.mark.parametrize(
    "later",
    [
        fenced("if (x.ok()) { return other(x); }\n", "cpp"),
        fenced("T run(T x) {\n  // ...\n  return x;\n}\n", "cpp"),
        fenced("T run(T x, int n) { return x; }\n", "cpp"),
        fenced("def get_inputs():\n    return []\n"),
        fenced("from built import ext\n"),
        fenced("ext = None\n"),
    ],
)
def test_a_later_remark_corrects_nothing(later):
    assert extract(fenced(FIRST) + later) == FIRST


PIECES = [
    *("```", "```python", "~~~", "````", "`", "</think>", '"""', "'''", "...", "\r", "\0", "\f"),
    *("\n", "\n", "\n", " ", "\t", "(", "{", "}", "#", "\\", "é", "\ud800", "a = b", ";", "/*"),
    *(HEAD, BODY, SOURCE, KERNEL, fenced(FIRST), fenced(SOURCE), "ModelNew", "ModelNew = A"),
]


def noise(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(30)))


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_any_text_gives_code_that_names_the_model_or_nothing():
    chance = random.Random(16)
    for _ in range(1500):
        code = extract(text := noise(chance))

        assert code is None or "ModelNew" in code, text


def test_no_reasoning_changes_the_answer_that_follows_it():
    chance = random.Random(17)
    for _ in range(500):
        text = f"<think>{noise(chance)}</think>\nHere it is:\n{fenced(CODE)}"

        assert extract(text) == CODE, text


MEGABYTES = {
    "tildes": BODY + ("~" * 490 + "`\n") * 2000,
    "chained blocks": "".join(fenced(f"a{n} = [{f'a{n + 1},' * 900}]\n") for n in range(180))
    + fenced("ModelNew = a0\n") * 8,
    "long versions": fenced(f"{BODY}a = '{'a' * 90_000}'\n") * 11,
    "dense code": BODY + "a\n" * 500_000,
    "corrections": fenced(FIRST) + fenced(KERNEL + "\n", "cpp") * 15_000,
}


@pytest.mark.parametrize("form", MEGABYTES)
def test_only_a_bounded_part_of_a_huge_reply_is_parsed(form, monkeypatch):
    lengths, real = [], statements.parse

    def parse(code):
        lengths.append(len(code) if (tree := real(code)) else 0)
        return tree

    monkeypatch.setattr(statements, "parse", parse)

    assert "ModelNew" in extract(MEGABYTES[form])
    assert sum(lengths) < 4 * statements.LONGEST_PARSED
