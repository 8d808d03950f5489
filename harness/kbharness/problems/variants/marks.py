"""Whether a task asks for gradients by itself, as far as its text shows. Never imports torch."""

import ast
import re

_ASKS_FOR_GRADIENTS = re.compile(r"\b(requires_grad(?!\s*=\s*False)_?|Parameter|Variable)\b")


def may_mark_inputs(source: str) -> bool:
    """Whether the task's inputs might require gradients, which only drawing them can confirm."""
    if not _ASKS_FOR_GRADIENTS.search(source):
        return False
    outside = (node for node in ast.parse(source).body if not isinstance(node, ast.ClassDef))
    return any(_ASKS_FOR_GRADIENTS.search(ast.unparse(node)) for node in outside)
