"""The ways in which models put further files in a reply."""

import pytest

from kbharness.formats.response import extract
from kbharness.formats.response.sources import Sources

KERNEL = '#include "relu.h"\n__global__ void relu(float* x) { x[0] = 1; }\n'
BINDING = "#include <torch/extension.h>\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}\n"
HEADER = "#pragma once\nvoid launch();\n"
LOAD = 'ext = load("ext", ["relu.cu", "bind.cpp"])'


def block(tag, text):
    return f"```{tag}\n{text.rstrip()}\n```\n\n"


def model(first=LOAD):
    return block("python", f"{first}\n\nclass ModelNew:\n    def forward(self):\n        return 1")


def files_of(reply):
    return Sources.of(extract(reply)).others


@pytest.mark.parametrize(
    "form",
    [
        "**{name}**\n```{tag}\n{text}```\n",
        "### 2. The source (`{name}`)\n\nIt is short.\n\n```{tag}\n{text}```\n",
        "Save this as `my_project/{name}`, next to model.py:\n```\n{text}```\n",
        "1. Create {name}:\n   ```{tag}\n{text}   ```\n",
        '<file path="{name}">\n```{tag}\n{text}```\n</file>\n',
        "```{tag}\n// {name}\n{text}```\n",
        "```{tag}\n// ===== File: {name} =====\n{text}```\n",
        "```{tag}\n/*\n * {name} - the code\n */\n{text}```\n",
        "```{tag}\n%%writefile {name}\n{text}```\n",
        '```{tag} title="{name}"\n{text}```\n',
        "```{tag}:{name}\n{text}```\n",
        "```{name}\n{text}```\n",
        "```{tag}\n{text}```\n",
    ],
)
@pytest.mark.parametrize("model_is_first", [False, True])
def test_each_way_of_naming_a_file(form, model_is_first):
    given = {"bind.cpp": BINDING, "relu.h": HEADER, "relu.cu": KERNEL}
    reply = "".join(form.format(name=name, tag="cpp", text=text) for name, text in given.items())

    found = files_of(model() + reply if model_is_first else reply + model())

    assert found.keys() == given.keys() and "%%" not in "".join(found.values())
    assert all(found[name].endswith(text) for name, text in given.items())


def test_a_heading_gives_the_folder_that_a_comment_leaves_out():
    load = 'load([join("src", name) for name in ["relu.cu"]])'
    reply = "### src/relu.cu\n" + block("cuda", f"// relu.cu\n{KERNEL}") + model(load)
    assert list(files_of(reply)) == ["src/relu.cu"]


def test_one_block_may_hold_several_files():
    reply = block("cuda", f"// relu.h\n{HEADER}// relu.cu\n{KERNEL}// bind.cpp\n{BINDING}")
    assert files_of(reply + model())["relu.cu"] == f"// relu.cu\n{KERNEL}"


@pytest.mark.parametrize(
    ("load", "names", "paths"),
    [
        ('load(["csrc/relu.cu"])', ["relu.cu", "relu.h"], ["csrc/relu.cu", "csrc/relu.h"]),
        ('load([f"{here}/relu.cu"])', ["relu.cu", "relu.h"], ["relu.cu", "relu.h"]),
        ('load([here / "s" / "relu.cu"])', ["relu.cu", "relu.h"], ["s/relu.cu", "s/relu.h"]),
        ('load(join(f(g), "s", "relu.cu"))', ["relu.cu", "relu.h"], ["s/relu.cu", "s/relu.h"]),
        ('load(glob("*.cu"))', ["relu.cu", "relu.h"], ["relu.cu", "relu.h"]),
        (
            'load([join(here, "src", "relu.cu")], extra_include_paths=["include"])',
            ["top/src/relu.cu", "top/include/relu.h"],
            ["src/relu.cu", "include/relu.h"],
        ),
        ('load(["../../relu.cu"])', ["../../relu.cu", "/etc/relu.h"], ["relu.cu", "relu.h"]),
    ],
)
def test_a_file_goes_where_the_code_looks_for_it_and_never_outside(load, names, paths):
    reply = block(f"cuda {names[0]}", KERNEL) + block(f"cpp {names[1]}", HEADER) + model(load)
    assert list(files_of(reply)) == paths


def test_a_later_block_replaces_a_file_or_corrects_a_function_and_a_quotation_does_nothing():
    reply = block("cuda relu.cu", KERNEL) + model()
    corrected = KERNEL.replace("= 1", "= 2")
    for later, expected in [
        (corrected, corrected),
        (corrected.partition("\n")[2], corrected),
        ("x[0] = 1;", KERNEL),
    ]:
        assert files_of(f"{reply}In `relu.cu`:\n{block('cuda', later)}")["relu.cu"] == expected


def test_a_module_that_is_imported_is_a_file_and_no_part_of_the_main_one():
    helper = block("python", f"# ops.py\n{LOAD}\ndef go(): return ext.go()")
    sources = Sources.of(extract(model("from ops import go") + helper + block("cuda", KERNEL)))
    assert list(sources.others) == ["ops.py", "relu.cu"] and "def go" not in sources.main


def test_an_extension_that_setup_py_declares_is_built_when_it_is_imported():
    script = """
flags = {"cxx": ["-O2"], "nvcc": ["-O3"]}
setup(ext_modules=[CUDAExtension("fast", ["relu.cu", "bind.cpp"], extra_compile_args=flags)])"""
    reply = block("cuda", KERNEL) + block("cpp", BINDING) + block("python", script)
    found = files_of(reply + model("import fast"))
    assert list(found) == ["fast.py", "relu.cu", "bind.cpp"]
    assert "extra_cuda_cflags=['-O3']" in found["fast.py"]


def test_a_block_that_the_code_does_not_use_is_left_out():
    inline = model(f"source = {KERNEL!r}\nopen('relu.cu', 'w').write(source)")
    assert files_of(block("cuda", KERNEL) + inline) == {}
    assert files_of(block("cuda relu.cu", KERNEL) + model("import torch")) == {}


def test_a_listing_is_its_own_code_and_names_no_path_outside():
    sources = Sources("class ModelNew: pass\n", {"a/b.h": "```\n1\n", "c.py": "2\n"}, "m.py")
    assert extract(sources.listing) == sources.listing and Sources.of(sources.listing) == sources
    assert sources.place(sources.line_of("/x/c.py", 1)) == ("c.py", 1)
    for path in ("../b.h", "/b.h", "a/../../b.h"):
        assert path not in Sources.of(sources.listing.replace("a/b.h", path)).others
