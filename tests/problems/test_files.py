"""The set of task files, and the form of each."""

import ast
import inspect
import sys

import pytest

from kbctl.planning import catalog
from kbharness.formats.key import Form
from kbharness.problems.readers import SIZES, TaskFile, builtin_folder, builtin_tasks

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
def test_each_declared_size_reaches_the_source_and_the_declarations_do_not(name):
    task = builtin_tasks()[name]
    declared = {}
    exec(task.path.read_text(), declared)
    for size in SIZES:
        sized = vars(load(name, size))
        assert not {"Small", "Medium", "VARIED", "VARIED_SIZES"} & sized.keys()
        values = vars(declared[size.title()]) if size.title() in declared else {}
        for key in (key for key in values if not key.startswith("__")):
            assert sized[key] == values[key]
        varied = {}
        exec(task.in_form(Form(shapes="varied")).source(size), varied)
        assert tuple(varied["VARIED_SIZES"]) == declared["VARIED"]
        assert all(sized[key] in allowed for key, allowed in varied["VARIED_SIZES"].items())


def test_paper_is_the_papers_categories_whatever_else_there_is():
    added = TaskFile("novel", "quantisation", builtin_folder())
    chosen = catalog.select(builtin_tasks() | {"novel": added}, ["paper"])
    assert len(chosen) == 285 and "novel" not in chosen
