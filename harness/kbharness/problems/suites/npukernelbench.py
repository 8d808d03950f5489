"""NPUKernelBench's tasks, each of which reads its cases from a JSON-lines file beside it."""

from pathlib import Path

from kbharness.common.files import read_text

_CASES = """

# The file of cases that lies beside this task, and an `open` that finds it here.
__file__ = {name!r}
CASES = [
{lines}
]


def open(path, *arguments, **keywords):
    import builtins, io, os

    if os.path.basename(str(path)) == {cases!r}:
        return io.StringIO("\\n".join(CASES))
    return builtins.open(path, *arguments, **keywords)
"""
_TOLERANCE = '\n\nPAPER_TOLERANCE = {"atol": 1e-4, "rtol": 1e-4}\n'


def with_its_cases(text: str, path: Path) -> str:
    """The task with that file inside it, so that it stands alone. Any other task is unchanged."""
    cases = path.with_suffix(".json")
    if "__file__" not in text or not cases.is_file():
        return text
    lines = "\n".join(f"    {line!r}," for line in read_text(cases).split("\n") if line.strip())
    text = text.rstrip("\n") + "\n" + _CASES.format(name=path.name, cases=cases.name, lines=lines)
    return text + _TOLERANCE if path.absolute().parent.name.startswith("npukernelbench") else text
