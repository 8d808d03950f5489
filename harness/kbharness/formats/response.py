"""Finds the candidate in a model's raw response."""

import ast
import re
import textwrap
import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

ENTRY = "ModelNew"
_FENCE = re.compile(r"^(?P<before>.*?)(?P<marks>`{3,}|~{3,})[ \t]*(?P<tag>[\w+#.-]*)[^`]*$")
_CODE_START = re.compile(r"(import|from|class|def)\s|@\w|[A-Za-z_][\w.]* ?= ?\S")
_THOUGHT_END = re.compile(r"</(?:think|thinking|reasoning)>")
_PYTHON_TAGS = ("", "python", "python3", "py", "triton")
# A model stuck in a loop can repeat itself for a megabyte, and every block must be parsed.
_MAX_BLOCKS, _MAX_VERSIONS, _MAX_CUTS = 200, 8, 8
_TRIPLE_QUOTES = ('"""', "'''")
_FILE_NAME = "<response>"

# For good, since many threads parse at once and `catch_warnings` is not safe among them.
warnings.filterwarnings("ignore", module=_FILE_NAME)


@dataclass(frozen=True)
class _Block:
    tag: str
    text: str

    @cached_property
    def tree(self) -> ast.Module | None:
        return _parse(self.text)

    @cached_property
    def offers(self) -> set[str]:
        """The names that it could define for another block."""
        return _bound(self.tree) if self.tag in _PYTHON_TAGS and self.tree else set()


def extract(response: str, entry: str = ENTRY) -> str | None:
    """The code that defines `entry`, or None. Code that does not parse is still returned."""
    text = response.removeprefix("\ufeff").replace("\r\n", "\n")
    if (tree := _parse(text)) and entry in _bound(tree) and not text.lstrip().startswith("`"):
        return text
    defines = re.compile(
        rf"^[ \t]*(class\s+{entry}\b|def\s+{entry}\b|{entry}\s*(:[^=\n]+)?=[^=])", re.MULTILINE
    )
    # A draft inside the reasoning counts only when no answer follows it.
    parts = dict.fromkeys([_THOUGHT_END.split(text)[-1], _THOUGHT_END.sub("\n", text)])
    return next(filter(None, (_from_prose(part, defines) for part in parts)), None)


def _from_prose(text: str, defines: re.Pattern[str]) -> str | None:
    blocks = _fenced_blocks(text)
    answers = [index for index, block in enumerate(blocks) if defines.search(block.text)]
    if not answers:
        return _unfenced(text, defines) if defines.search(text) else None
    # The last version wins, unless it is only an excerpt or a sketch of an earlier one.
    versions = [_assemble(blocks, index) for index in answers[-_MAX_VERSIONS:]]
    return max(reversed(versions), key=_completeness)


def _fenced_blocks(text: str) -> list[_Block]:
    blocks: list[_Block] = []
    marks, tag, lines = "", "", list[str]()
    open_quotes: set[str] = set()
    for line in text.split("\n"):
        fence = _FENCE.match(line) if ("```" in line or "~~~" in line) and len(line) < 500 else None
        if not lines:
            open_quotes.clear()
        if not marks:
            if fence and "`" not in fence["before"] and _opens(fence):
                marks, tag, lines = fence["marks"], fence["tag"].lower(), []
        elif fence and fence["marks"].startswith(marks) and _closes(fence, bool(open_quotes)):
            before = [fence["before"]] if fence["before"].strip() else []
            blocks.append(_Block(tag, textwrap.dedent("\n".join([*lines, *before]))))
            # A fence with a tag opens the next block: the one before it was left unclosed.
            marks, tag, lines = marks if fence["tag"] else "", fence["tag"].lower(), []
        else:
            lines.append(line)
            open_quotes ^= {quote for quote in _TRIPLE_QUOTES if line.count(quote) % 2}
    if marks:
        blocks.append(_Block(tag, textwrap.dedent("\n".join(lines))))
    return blocks


def _opens(fence: re.Match[str]) -> bool:
    """A fence may follow a sentence on its line, but then nothing may follow its tag."""
    return not fence["before"].strip() or fence.string.rstrip().endswith("```" + fence["tag"])


def _closes(fence: re.Match[str], in_string: bool) -> bool:
    """A fence in a docstring or a comment is part of the code."""
    if fence["before"].strip():
        return fence.string.rstrip().endswith("```") and "#" not in fence["before"]
    return not (fence["before"] and in_string)


def _assemble(blocks: list[_Block], index: int) -> str:
    """One block, joined with those others that define names it needs."""
    chosen, tree = {index}, blocks[index].tree
    missing, have = (_free(tree), _bound(tree)) if tree else (set(), set())
    # A later block that names the model shows how to use it.
    later = (at for at in range(index + 1, len(blocks)) if ENTRY not in blocks[at].text)
    nearest_first = [*range(index - 1, -1, -1), *later][:_MAX_BLOCKS]
    while donors := [at for at in nearest_first if blocks[at].offers & missing]:
        donor = blocks[donors[0]]
        assert donor.tree is not None
        chosen.add(donors[0])
        have |= donor.offers
        missing = (missing | _free(donor.tree)) - have
    return "\n\n".join(blocks[position].text for position in sorted(chosen)) + "\n"


def _completeness(code: str) -> int:
    """0 for a sketch, 1 for a real attempt. An attempt that does not parse is still one."""
    tree = _parse(code)
    if tree is None:
        return int(bool(re.search(r"^(import|from) ", code, re.MULTILINE)))
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef) and node.name == ENTRY:
            inherits = any(not ast.unparse(base).endswith("Module") for base in node.bases)
            return int(inherits or any(isinstance(inner, ast.Return) for inner in ast.walk(node)))
    return 1


def _unfenced(text: str, defines: re.Pattern[str]) -> str:
    """Cut the prose from around code that has no fence."""
    lines = text.split("\n")
    entry = next((at for at, line in enumerate(lines) if defines.match(line)), 0)
    starts = [at for at, line in enumerate(lines[: entry + 1]) if _CODE_START.match(line)]
    imports = [
        at for at in starts if _parse(lines[at]) and lines[at].startswith(("import", "from"))
    ]
    start = (imports or starts or [entry])[0]
    prose = (at for at in range(entry + 1, len(lines)) if _is_prose(lines[at]))
    for end in islice(prose, _MAX_CUTS):
        if _parse("\n".join(lines[start:end])):
            return "\n".join(lines[start:end]) + "\n"
    return "\n".join(lines[start:])


def _is_prose(line: str) -> bool:
    """It starts at the margin, and is neither a statement nor the head of a block."""
    could_be = line[:1].strip() and line[0] not in ")]}\"'" and not _CODE_START.match(line)
    return bool(could_be) and not (_parse(line) or _parse(line + "\n 0"))


def _parse(code: str) -> ast.Module | None:
    try:
        return ast.parse(code, _FILE_NAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _bound(tree: ast.AST, nested: bool = False) -> set[str]:
    """The names that a module defines; with `nested`, also those inside functions and classes."""
    names: set[str] = set()
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
            if not nested:
                continue
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        pending += ast.iter_child_nodes(node)
    return names


def _free(tree: ast.Module) -> set[str]:
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return used - _bound(tree, nested=True)
