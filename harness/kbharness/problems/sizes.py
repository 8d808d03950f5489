"""The sizes that a built-in task declares below its code. Reading them never runs the task.

A task's file is its full size. The classes `Small` and `Medium` give other values to some of its
module-level names, and `VARIED` names the sizes that `forward` accepts other values of.
"""

import ast
import re

SIZES = ("small", "medium", "full")
HEADING = "\n\n# The task's other sizes. From here on, the file is not shown to a model.\n"
# The name under which a task's source gives the ranges that `--shapes varied` draws from.
VARIED_SIZES = "VARIED_SIZES"

_ASSIGNMENT = re.compile(r"^(\w+) = (.+)$", re.MULTILINE)


def sized_source(text: str, size: str, varied: bool) -> str:
    """The task at one size, without its declarations."""
    code, _, declarations = text.partition(HEADING)
    values = overrides(declarations, size)
    code = _ASSIGNMENT.sub(lambda line: f"{line[1]} = {values.get(line[1], line[2])}", code)
    if not varied:
        return code
    # A task that has a medium size is too big at its full size to grow any further.
    growth = 1 if size == "full" and overrides(declarations, "medium") else 2
    return code + _ranges(code, declarations, growth)


def overrides(declarations: str, size: str) -> dict[str, str]:
    """The text of each value that differs at this size."""
    body = re.search(rf"^class {size.title()}:\n((?:    .+\n)+)", declarations, re.MULTILINE)
    return dict(re.findall(r"    (\w+) = (.+)", body[1])) if body else {}


def _ranges(code: str, declarations: str, growth: int) -> str:
    usual, declared = dict(_ASSIGNMENT.findall(code)), dict(_ASSIGNMENT.findall(declarations))
    lines = []
    for position, name in enumerate(ast.literal_eval(declared["VARIED"])):
        value = int(usual[name])
        least = value // 2 if position else int(declared.get("LEAST_BATCH", 1))
        lines.append(f'    "{name}": range({least}, {growth * value + 1}),\n')
    comment = "# The sizes that may differ from one call to the next."
    return f"\n\n{comment}\n{VARIED_SIZES} = {{\n{''.join(lines)}}}\n"
