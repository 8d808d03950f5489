"""Splits a Markdown reply into its fenced blocks, in one pass."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

_TAG = re.compile(r"[ \t]*([\w+#.-]*)")
_TILDES = re.compile(r"~{3,}")
_TRIPLE_QUOTES = ('"""', "'''")
_LONGEST_FENCE_LINE = 500


@dataclass(frozen=True)
class _Fence:
    before: str
    marks: str
    after: str

    @property
    def tag(self) -> str:
        return _TAG.findall(self.after)[0]  # type: ignore[no-any-return]

    def opens(self) -> bool:
        """A fence may follow a sentence on its line, but then nothing may follow its tag."""
        if not self.before.strip():
            return True
        return "`" not in self.before and self.marks[0] == "`" and self.after.rstrip() == self.tag

    def closes(self, marks: str, in_string: bool) -> bool:
        """A fence in a docstring or a comment is part of the code."""
        if not self.marks.startswith(marks):
            return False
        if self.before.strip():
            return self.marks[0] == "`" and not self.after.strip() and "#" not in self.before
        return not (self.before and in_string)


def fenced_blocks(text: str) -> Iterator[tuple[str, str]]:
    """The tag, in lower case, and the text of each block. The last may be left unclosed."""
    marks, tag, lines = "", "", list[str]()
    open_quotes: set[str] = set()
    for line in text.split("\n"):
        fence = _fence_in(line)
        if not lines:
            open_quotes.clear()
        if not marks:
            if fence and fence.opens():
                marks, tag, lines = fence.marks, fence.tag.lower(), []
        elif fence and fence.closes(marks, bool(open_quotes)):
            before = [fence.before] if fence.before.strip() else []
            yield tag, textwrap.dedent("\n".join([*lines, *before]))
            # A fence with a tag opens the next block: the one before it was left unclosed.
            marks, tag, lines = marks if fence.tag else "", fence.tag.lower(), []
        else:
            lines.append(line)
            open_quotes ^= {quote for quote in _TRIPLE_QUOTES if line.count(quote) % 2}
    if marks:
        yield tag, textwrap.dedent("\n".join(lines))


def _fence_in(line: str) -> _Fence | None:
    """No backtick may follow a fence, so only the end of the line can hold one."""
    if len(line) >= _LONGEST_FENCE_LINE or not ("```" in line or "~~~" in line):
        return None
    end = line.rfind("`") + 1
    start = len(line[:end].rstrip("`"))
    if end - start < 3:
        if not (tildes := _TILDES.search(line, end)):
            return None
        start, end = tildes.span()
    return _Fence(line[:start], line[start:end], line[end:])
