"""Derives `Medium`, `VARIED` and `LEAST_BATCH` for built-in tasks, and writes them in their files.

Run it with the names of new or changed tasks, or with none for all. It tries sizes on tensors
without data, so follow it with `kbctl tasks audit --shapes varied` and scripts/task_facts.py.
"""

import ast
import json
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch

from kbharness.common.nested import tensors
from kbharness.judge.faults import judging_memory
from kbharness.problems.cost import Counter, Shortcuts
from kbharness.problems.readers import builtin_tasks
from kbharness.problems.sizes import HEADING, VARIED_SIZES, overrides, sized_source
from kbharness.problems.variants.shapes import varied_sizes, with_sizes

# Under half of a 24 GB card, since the large shape of `--shapes varied` takes twice as much.
MEDIUM_BYTES = 10 * 2**30
# A smaller number is a count of colour channels or the like, and not a length.
LEAST_LENGTH = 8
SEEDS = 2
# A task that overwrites by index needs more places than indices, so neither number may vary.
OVERWRITES = re.compile(r"\.(scatter|index_copy)_?\(|\w\] = ")
INDICES = re.compile(r"randint\(0, (\w+), \((?:\w+, )*(\w+),?\)\)")


class Probe:
    """One size of a task, which can be called with other values for its sizes."""

    def __init__(self, source: str) -> None:
        self.source, self.names = source, run(source, {})
        self.arguments = repr(self.names["get_init_inputs"]())
        self.model = self.names["Model"](*self.names["get_init_inputs"]())

    def shapes(self, sizes: dict[str, int]) -> list[torch.Size]:
        return [tensor.shape for tensor in tensors(run(self.source, sizes)["get_inputs"]())]

    def accepts(self, sizes: dict[str, int]) -> bool:
        """Whether the same model takes inputs of these sizes."""
        try:
            names = run(self.source, sizes)
            if repr(names["get_init_inputs"]()) != self.arguments:
                return False
            with Shortcuts(Counter()):
                return all(part.numel() for part in tensors(self.model(*names["get_inputs"]())))
        except (RuntimeError, ValueError, AssertionError, IndexError):
            return False


def run(source: str, sizes: dict[str, Any]) -> dict[str, Any]:
    names = vars(ModuleType("task"))
    exec(compile(with_sizes(source, sizes), "task.py", "exec"), names)
    return names


def literals(source: str) -> dict[str, Any]:
    """The module-level names that are set to an integer or a list."""
    lines = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    values = {ast.unparse(line.targets[0]): line.value for line in lines}
    names = run(source, {})
    return {
        name: names[name]
        for name, value in values.items()
        if (isinstance(value, ast.Constant) and type(value.value) is int)
        or isinstance(names.get(name), list)
    }


def lengths(small: Probe, full: Probe) -> Iterator[str]:
    """The sizes of inputs that nothing else uses and that may be odd, with the batch first."""
    classes = (node for node in ast.parse(small.source).body if isinstance(node, ast.ClassDef))
    inside = [part for node in classes for part in ast.walk(node)]
    used = {part.id for part in inside if isinstance(part, ast.Name)}
    used -= {part.arg for part in inside if isinstance(part, ast.arg)}
    used -= {p.id for p in inside if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)}
    if OVERWRITES.search(small.source):
        used |= {name for call in INDICES.findall(small.source) for name in call}
    usual, found = small.shapes({}), list[tuple[bool, int, int, str]]()
    for name, value in literals(small.source).items():
        if type(value) is not int or name in used or name not in literals(full.source):
            continue
        if (name == "batch_size" or value >= LEAST_LENGTH) and all(
            small.accepts({name: other}) for other in (value + 1, max(value // 2, 2))
        ):
            pairs = zip(usual, small.shapes({name: value + 1}), strict=True)
            axes = [
                axis for old, new in pairs for axis in range(len(old)) if old[axis] != new[axis]
            ]
            found += [(name != "batch_size", min(axes), len(found), name)] if axes else []
    yield from (name for *_, name in sorted(found))


def medium(full: str, small: str, batch: list[str]) -> dict[str, Any]:
    """Halve the batch while that helps, and otherwise whichever size saves the most memory."""
    values, least, changed = literals(full), literals(small), dict[str, Any]()
    shrinkable = [name for name in values if values[name] != least.get(name)]

    def needed(sizes: dict[str, Any]) -> int:
        return judging_memory(ast.unparse(with_sizes(full, sizes))) or sys.maxsize

    def halved(name: str) -> dict[str, Any]:
        value = (values | changed)[name]
        half = [item // 2 for item in value] if isinstance(value, list) else max(value // 2, 2)
        return changed | {name: half}

    while (before := needed(changed)) > MEDIUM_BYTES:
        if batch and needed(halved(batch[0])) < 0.7 * before:
            changed = halved(batch[0])
        elif needed(changed := min(map(halved, shrinkable), key=needed)) >= before:
            raise ValueError("no size makes the task small enough")
    return changed


def declared(code: str, sizes: dict[str, dict[str, Any]], varied: list[str], least: int) -> str:
    blocks = [
        f"class {size}:\n" + "".join(f"    {name} = {value}\n" for name, value in values.items())
        for size, values in sizes.items()
        if values
    ]
    names = ", ".join(map(json.dumps, varied)) + "," * (len(varied) == 1)
    blocks.append(f"VARIED = ({names})\n" + f"LEAST_BATCH = {least}\n" * (least > 1))
    return code + HEADING + "\n\n".join(blocks)


def holds(text: str, probes: dict[str, Probe]) -> bool:
    """Whether the shapes that would be drawn from these declarations all run."""
    for size, probe in probes.items():
        ranges = run(sized_source(text, size, varied=True), {})[VARIED_SIZES]
        for seed in range(SEEDS):
            drawn = varied_sizes(ranges, probe.names, seed)
            if not all(probe.accepts(sizes) for _, sizes in drawn):
                return False
    return True


def derive(text: str) -> str:
    code, _, declarations = text.partition(HEADING)
    probes = {size: Probe(sized_source(text, size, varied=False)) for size in ("small", "full")}
    varied = list(lengths(probes["small"], probes["full"]))
    least = 1 if not varied or probes["small"].accepts({varied[0]: 1}) else 2
    sizes = {
        "Small": overrides(declarations, "small"),
        "Medium": medium(code, probes["small"].source, varied[:1]),
    }
    while not holds(text := declared(code, sizes, varied, least), probes):
        varied.pop()
    return text


def main() -> None:
    for name in sys.argv[1:] or builtin_tasks():
        path = builtin_tasks()[name].path
        with torch.no_grad(), torch.device("meta"):
            path.write_text(derive(path.read_text()))


if __name__ == "__main__":
    main()
