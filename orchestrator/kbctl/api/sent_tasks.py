"""Tasks that come as source code with an answer. They are read here, and never run."""

import ast
import re
import warnings
from dataclasses import dataclass
from functools import lru_cache

from kbharness.formats.record import text_hash
from kbharness.problems.suites.kernelbook import as_task

MAX_TASK_BYTES = 256 * 2**10
CATEGORY = "sent"
_FUNCTIONS = ("get_inputs", "get_init_inputs")
_FILE_NAME = "<task>"

warnings.filterwarnings("ignore", module=_FILE_NAME)


@dataclass(frozen=True)
class SentTask:
    """A task's source as the harness takes it, under a name that is made from its content."""

    name: str
    source: str
    # Why no answer to it can be judged, if that shows without running it.
    flaw: str | None


@lru_cache(maxsize=256)
def read(text: str, entry_point: str | None) -> SentTask:
    source = text.removeprefix("\ufeff").replace("\r\n", "\n")
    flaw = _flaw(source, entry_point or "Model")
    if entry_point:
        source = as_task(source, entry_point)
    return SentTask(f"{CATEGORY}-{text_hash(source)[:12]}", source, flaw)


def _flaw(source: str, class_name: str) -> str | None:
    if len(source.encode()) > MAX_TASK_BYTES:
        return f"The task is over the limit of {MAX_TASK_BYTES >> 10} KB."
    try:
        ast.parse(source, _FILE_NAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"The task is not valid Python: {error}."
    functions = _FUNCTIONS[1:] if "get_input_groups" in source else _FUNCTIONS
    missing = [name for name in (class_name, *functions) if not re.search(rf"\b{name}\b", source)]
    return f"The task lacks {', '.join(missing)}." if missing else None
