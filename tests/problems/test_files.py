"""The set of task files, and the form of each."""

import ast
import inspect
import sys

import pytest

from kbharness.problems.readers import SIZES, builtin_folder, builtin_tasks

from .catalog import FACTS, encode, load

each_task = pytest.mark.parametrize("name", FACTS)


def signature(method):
    """Names and defaults of a method's parameters, without self, *args and **kwargs."""
    return [
        {"name": p.name} | ({} if p.default is p.empty else {"default": encode(p.default)})
        for p in list(inspect.signature(method).parameters.values())[1:]
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def test_exactly_the_300_tasks_exist_in_their_categories():
    expected = sorted((facts["category"], name) for name, facts in FACTS.items())
    assert len(expected) == 300
    assert sorted((task.category, task.name) for task in builtin_tasks().values()) == expected
    # A name used in two folders would hide one of its files from builtin_tasks.
    assert len(list(builtin_folder().glob("*/*.py"))) == 300


@each_task
def test_signatures(name):
    model = load(name, "full").Model
    assert signature(model.__init__) == FACTS[name]["constructor"]
    assert signature(model.forward) == FACTS[name]["forward"]


@each_task
def test_file_stands_alone_and_describes_itself(name):
    tree = ast.parse(builtin_tasks()[name].source("full"))
    imported = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add("." * node.level + (node.module or ""))
    assert {module.split(".")[0] for module in imported} <= {"torch", *sys.stdlib_module_names}
    [model] = [node for node in tree.body if getattr(node, "name", None) == "Model"]
    assert ast.get_docstring(model)


@each_task
def test_every_size_comment_is_understood(name):
    for size in SIZES:
        assert "# small" not in builtin_tasks()[name].source(size)
