"""Stands in for `pip install .`, for an answer that imports what its setup.py would build."""

import ast
import posixpath
from collections.abc import Collection, Iterator, Mapping

from kbharness.formats.response.sources import COMPILED_SUFFIXES
from kbharness.formats.response.statements import parse

SETUP_FILE = "setup.py"
_KINDS = ("CUDAExtension", "CppExtension", "SyclExtension")
_MODULE = '''\
"""Builds an extension that setup.py declares, and takes its place."""

import sys
from pathlib import Path

from torch.utils import cpp_extension

folder = Path(__file__).parents[{depth}]
sys.modules[__name__] = cpp_extension.load(
    {name!r},
    [str(folder / source) for source in {sources!r}],
    extra_cflags={cxx!r},
    extra_cuda_cflags={nvcc!r},
    extra_ldflags={ld!r},
    extra_include_paths=[str(folder / path) for path in {includes!r}],
    with_cuda={with_cuda},
)
'''


def extension_modules(script: str, paths: Collection[str]) -> dict[str, str]:
    """For each extension that the script declares, a module of its name that builds it.

    The script is only read, so of each argument just its strings count. `paths` are the files that
    lie beside it.
    """
    nodes = list(ast.walk(tree)) if (tree := parse(script)) else []
    variables = {
        node.targets[0].id: node.value
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    calls = (node for node in nodes if isinstance(node, ast.Call) and _callee(node) in _KINDS)
    return dict(filter(None, (_module(call, variables, paths) for call in calls)))


def _callee(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _module(
    call: ast.Call, variables: Mapping[str, ast.expr], paths: Collection[str]
) -> tuple[str, str] | None:
    given = dict(zip(("name", "sources"), call.args, strict=False))
    given |= {one.arg: one.value for one in call.keywords if one.arg}
    flags = given.get("extra_compile_args")
    flags = variables.get(flags.id) if isinstance(flags, ast.Name) else flags
    if isinstance(flags, ast.Dict):
        keys = (str(getattr(key, "value", "")) for key in flags.keys)
        given |= dict(zip(keys, flags.values, strict=True))
    elif flags:
        given |= {"cxx": flags, "nvcc": flags}

    def strings(argument: str) -> list[str]:
        return list(_strings(given.get(argument), variables, set()))

    parts = "".join(strings("name")).split(".")
    if not all(map(str.isidentifier, parts)):
        return None
    compiled = [path for path in paths if path.endswith(COMPILED_SUFFIXES)]
    # A name may be only the end of a path, and a pattern stands for every source.
    named = [
        one for one in strings("sources") if one.endswith(COMPILED_SUFFIXES) and "*" not in one
    ]
    ends = (posixpath.normpath(one).lstrip("/") for one in named)
    sources = [next((p for p in compiled if f"/{p}".endswith(f"/{end}")), end) for end in ends]
    return "/".join(parts) + ".py", _MODULE.format(
        depth=len(parts) - 1,
        name=parts[-1],
        sources=sources or compiled,
        cxx=strings("cxx"),
        nvcc=strings("nvcc"),
        ld=[f"-l{library}" for library in strings("libraries")] + strings("extra_link_args"),
        includes=[".", *strings("include_dirs")],
        with_cuda=_callee(call) == "CUDAExtension" or None,
    )


def _strings(
    node: ast.AST | None, variables: Mapping[str, ast.expr], seen: set[str]
) -> Iterator[str]:
    for part in ast.walk(node) if node else ():
        if isinstance(part, ast.Constant) and isinstance(part.value, str):
            yield part.value
        elif isinstance(part, ast.Name) and part.id not in seen and len(seen) < 100:
            seen.add(part.id)
            yield from _strings(variables.get(part.id), variables, seen)
