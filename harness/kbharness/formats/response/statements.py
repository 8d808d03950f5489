"""What the top-level statements of some Python define and need. No syntax tree is kept."""

import ast
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# A syntax tree takes hundreds of bytes for each character of dense code. Real answers are a
# fraction of this length, and a longer one is passed on as it is.
LONGEST_PARSED = 100_000
_FILE_NAME = "<response>"
_DEFINITIONS = ast.FunctionDef | ast.ClassDef
# Three dots that stand for left-out C++: alone on a line, or as all that a string or body holds.
_LEFT_OUT = re.compile(
    r"(?m)^[ \t]*\.\.\.[ \t;]*$"
    r"|(?:\A|\{)\s*(?:\.\.\.|(?://|/\*)[^\n.{]{0,80}\.\.\.)[^\n{}]{0,80}(?:\n\s*)?(?:\}|\Z)"
)

# For good, since many threads parse at once and `catch_warnings` is not safe among them.
warnings.filterwarnings("ignore", module=_FILE_NAME)


@dataclass(frozen=True)
class Statement:
    """One top-level statement, with the comments and blank lines above it."""

    text: str
    defines: frozenset[str]
    # The global names that it reads.
    needs: frozenset[str]
    is_import: bool
    # It defines a function or class, or assigns source code or the result of a call.
    is_substantial: bool
    # Some part of it is left out, as in `def forward(self, x): ...`.
    is_elided: bool
    # It is a class that has no base besides a module, and none of whose methods returns.
    is_hollow: bool


def parse(code: str) -> ast.Module | None:
    try:
        return ast.parse(code, _FILE_NAME) if len(code) <= LONGEST_PARSED else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def statements_of(code: str) -> list[Statement] | None:
    """None if it does not parse. Statements that share a line count as one."""
    if (tree := parse(code)) is None:
        return None
    groups: list[list[ast.stmt]] = []
    for node in tree.body:
        if groups and node.lineno == groups[-1][-1].end_lineno:
            groups[-1].append(node)
        else:
            groups.append([node])
    lines, found, start = code.split("\n"), [], 0
    for group in groups:
        end = len(lines) if group is groups[-1] else group[-1].end_lineno or start
        found.append(_statement("\n".join(lines[start:end]), group))
        start = end
    return found


def has_elision(source: str) -> bool:
    """Whether some C++ has three dots in place of a part of it."""
    return "..." in source and bool(_LEFT_OUT.search(source))


def defined_by(statements: Iterable[Statement]) -> set[str]:
    return {name for one in statements for name in one.defines}


def needed_by(statements: Iterable[Statement]) -> set[str]:
    return {name for one in statements for name in one.needs}


def providers(statements: Sequence[Statement], names: Iterable[str]) -> set[int]:
    """The positions of the statements that define these names, or what those need in turn."""
    places: dict[str, list[int]] = {}
    for at, one in enumerate(statements):
        for name in one.defines:
            places.setdefault(name, []).append(at)
    chosen, pending = set[int](), list(names)
    while pending:
        for at in places.pop(pending.pop(), ()):
            if at not in chosen:
                chosen.add(at)
                pending += statements[at].needs
    return chosen


def _statement(text: str, nodes: list[ast.stmt]) -> Statement:
    first = nodes[0]
    defines, needs, local = set[str](), set[str](), set[str]()
    is_elided = returns = False
    pending: list[tuple[ast.AST, bool]] = [(node, False) for node in nodes]
    while pending:
        node, is_nested = pending.pop()
        if name := _bound_name(node):
            (local if is_nested or isinstance(node, ast.arg) else defines).add(name)
        elif isinstance(node, ast.Name):
            needs.add(node.id)
        returns |= isinstance(node, ast.Return)
        is_elided = is_elided or _is_elided(node)
        is_nested |= isinstance(node, _DEFINITIONS)
        pending += [(child, is_nested) for child in ast.iter_child_nodes(node)]
    value = first.value if isinstance(first, ast.Assign | ast.AnnAssign) else None
    is_source = isinstance(value, ast.Constant | ast.JoinedStr | ast.BinOp) and "{" in text
    is_plain_class = isinstance(first, ast.ClassDef) and all(map(_is_module, first.bases))
    return Statement(
        text,
        frozenset(defines),
        frozenset(needs - local),
        is_import=isinstance(first, ast.Import | ast.ImportFrom),
        is_substantial=isinstance(first, _DEFINITIONS) or isinstance(value, ast.Call) or is_source,
        is_elided=is_elided,
        is_hollow=is_plain_class and not returns,
    )


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    return node.name if isinstance(node, _DEFINITIONS) else None


def _is_module(base: ast.expr) -> bool:
    return str(getattr(base, "attr", None) or getattr(base, "id", "")).endswith("Module")


def _is_elided(node: ast.AST) -> bool:
    """Three dots in an index or a type, as in `x[..., 0]`, leave nothing out."""
    if isinstance(node, ast.FunctionDef):
        is_optional = node.name in ("__init__", "backward")
        return not is_optional and all(isinstance(line, ast.Pass) for line in node.body)
    if isinstance(node, ast.Call):
        values: Sequence[ast.expr | None] = node.args
    elif isinstance(node, ast.Expr | ast.Assign | ast.AnnAssign | ast.Return | ast.keyword):
        values = [node.value]
    else:
        return False
    constants = [value.value for value in values if isinstance(value, ast.Constant)]
    sources = [] if isinstance(node, ast.Expr) else [c for c in constants if isinstance(c, str)]
    return Ellipsis in constants or any(map(has_elision, sources))
