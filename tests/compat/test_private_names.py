"""Outside `kbharness.compat`, the harness uses no private name of torch, Triton or JAX."""

import ast
import re

import pytest
import torch
from support import ROOT

PACKAGE = ROOT / "harness" / "kbharness"
# Python's own, which are documented.
ALLOWED = {"_exit", "_getframe", "_asdict", "_replace", "_fields"}
# In a string or an import: a private part of a library, or a module behind Triton's public face.
PRIVATE_PATH = re.compile(
    r"(?:torch|triton|jax)\w*(?:\.\w+)*\._[A-Za-z]|triton\.(?:runtime|compiler|backends|knobs)"
)


def private_names(source):
    """Any object's type may be a library's, so every private attribute but our own counts."""
    nodes = list(ast.walk(ast.parse(source)))
    for node in nodes:
        if isinstance(node, ast.Attribute):
            is_own = isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")
            is_own |= f"def {node.attr}(" in source or f"self.{node.attr} = " in source
            if re.match("_[A-Za-z]", node.attr) and not is_own and node.attr not in ALLOWED:
                yield node.attr
        elif isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from filter(PRIVATE_PATH.match, (prefix + alias.name for alias in node.names))
        elif isinstance(node, ast.Constant) and isinstance(text := node.value, str):
            owners = (torch.ops.aten, torch.Tensor, torch.cuda, torch.nn.Module())
            is_private = re.fullmatch(r"_[a-z]\w+", text) and any(hasattr(o, text) for o in owners)
            if is_private or PRIVATE_PATH.match(text):
                yield text


def test_only_compat_uses_private_names():
    found = {
        str(path.relative_to(PACKAGE)): names
        for path in PACKAGE.rglob("*.py")
        if not path.is_relative_to(PACKAGE / "compat")
        and (names := list(private_names(path.read_text())))
    }

    assert found == {}


@pytest.mark.parametrize(
    "source",
    [
        "tensor._version",
        "getattr(tensor, '_version')",
        "from torch.utils._pytree import tree_map",
        "from torch.utils import _pytree",
        "import jax._src.core",
        "import_module('torch._dynamo')",
        "from triton.runtime.jit import JITFunction",
        "name == '_softmax'",
    ],
)
def test_each_kind_of_use_is_noticed(source):
    assert list(private_names(source))
