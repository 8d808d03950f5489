"""The text tools behind the light headers."""

import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
from torch.utils import cpp_extension

from kbharness.build.fast import pruning
from kbharness.build.fast.names import GLOBAL, MACROS, code_of, declarations
from kbharness.build.fast.outlining import write_outlined_headers


def test_declarations_are_filed_by_namespace() -> None:
    source = """
    #define KEPT(x) { x
    #define GONE 1
    #undef GONE
    extern "C" { int from_c(int parameter); }
    enum Color { red, green = 2 };  // int commented;
    template <class T, int N> struct Box : Base<T> { int member; };
    namespace a::b { inline namespace v1 { const char* text = "{"; } using c::borrowed; }
    void Box::method() { int local; }
    """

    found = declarations(code_of(source))

    assert found[MACROS] == {"KEPT"}
    assert found[GLOBAL] == {"from_c", "Color", "red", "green", "Box", "a"}
    assert found["a::b"] == {"v1", "text", "borrowed"}


def test_outlining_moves_only_plain_functions(tmp_path: Path) -> None:
    header = "c10/core/Storage.h"
    kept = [
        "constexpr int fixed() const { return 1; }",
        "template <class T> T as() { return {}; }",
        "auto deduced() { return 2; }",
    ]
    text = f"""# 1 "{pruning.TORCH_INCLUDE / header}"
    namespace c10 {{ struct S {{
      public: S(int n = {{}}) : a_{{n}}, b_(n) {{ check("}}"); }}
      {" ".join(kept)}
      int a_{{0}};
    }};
    inline bool operator==(S, S) {{ return true; }} }}"""

    assert write_outlined_headers(text, tmp_path / "a", tmp_path / "b") == [header]

    declaring, defining = ((tmp_path / folder / header).read_text() for folder in "ab")
    assert " ".join(declaring.split()[2:]) == (
        f"namespace c10 {{ struct S {{ public: S(int n = {{}}) ; {' '.join(kept)} int a_{{0}}; }}; "
        "bool operator==(S, S) ; }"
    )
    assert re.findall(r"\[\[gnu::used\]\] (\w+)", defining) == ["S", "inline"]


def test_pruning_keeps_the_operators_that_are_named(tmp_path: Path) -> None:
    pruning.Headers().prune("y = at::conv2d(x, w).cumsum_(0);  // not softmax", tmp_path)

    functions = (tmp_path / "ATen/Functions.h").read_text()
    tensor = (tmp_path / "ATen/core/TensorBody.h").read_text()
    assert "<ATen/ops/conv2d.h>" in functions
    assert "Tensor::cumsum_(" in tensor
    assert "softmax" not in code_of(functions + tensor)


def test_an_include_that_cannot_be_looked_up_is_left_to_the_compiler(tmp_path: Path) -> None:
    assert pruning.Headers().prune(f"#include <ATen/{'x' * 300}.h>", tmp_path)


@pytest.mark.parametrize(
    ("entry", "offered"),
    [
        ("torch/types.h", [*pruning._ATEN_HEADERS, *pruning._ATEN_ON_DEMAND]),
        ("torch/extension.h", [*pruning._TORCH_HEADERS, *pruning._TORCH_ON_DEMAND]),
    ],
)
@pytest.mark.slow
def test_no_header_is_offered_that_torch_would_not_include(entry: str, offered: list[str]) -> None:
    folders = [*cpp_extension.include_paths(), sysconfig.get_path("include")]
    included = subprocess.run(
        ["c++", "-std=c++20", "-M", "-xc++", "-", *(f"-I{folder}" for folder in folders)],
        input=f"#include <{entry}>",
        capture_output=True,
        text=True,
        check=True,
    ).stdout.split()

    assert [name for name in offered if not any(f.endswith(f"/{name}") for f in included)] == []
