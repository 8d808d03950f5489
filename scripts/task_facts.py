"""Rewrites the operation and byte counts in tasks/facts.json. Run it after changing a task."""

import json

from kbharness.problems.cost import cost_of
from kbharness.problems.readers import SIZES, builtin_folder, builtin_tasks


def main() -> None:
    path = builtin_folder() / "facts.json"
    before = json.loads(path.read_text())
    lines = []
    for name, task in builtin_tasks().items():
        facts = {}
        for size in SIZES:
            cost = cost_of(task.source(size))
            # Set in the file itself, from what `kbctl tasks audit` finds.
            known = before.get(name, {})
            degenerate = (known.get(size) or known.get("full", {})).get("degenerate", False)
            facts[size] = {"flops": cost.flops, "bytes": cost.bytes, "degenerate": degenerate}
        lines.append(f"{json.dumps(name)}: {json.dumps(facts)}")
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
