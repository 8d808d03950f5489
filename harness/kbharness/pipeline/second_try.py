"""Decides when a stage is run again, because something besides the answer may have spoiled it."""

from collections import Counter
from enum import Enum, auto

from kbharness.formats.job import Job
from kbharness.formats.key import Key
from kbharness.languages import Language
from kbharness.languages.base.syntax import SAMPLE_MARK

_RELU = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x)

def get_inputs():
    return [torch.rand(8, 128)]

def get_init_inputs():
    return []
"""


class Trouble(Enum):
    """What may have befallen a stage. An earlier kind can explain a later one."""

    # Other answers on the device took the memory that it needed, or kept the device busy.
    CROWD = auto()
    # Its temporary folder was removed, or the prebuilt runtime library was changed.
    DAMAGE = auto()
    # The harness or the judge was suspended, which spoils the times.
    SUSPENSION = auto()
    # A signal stopped the candidate or one of its compilers.
    STOP = auto()
    KILL = auto()
    # A tool failed, or a library did not load.
    DOUBT = auto()


# An answer can bring the other kinds about itself, so each of those earns it only one more try.
_MORE_TRIES = {Trouble.DAMAGE: 2, Trouble.SUSPENSION: 2}


class SecondTries:
    """Counts the further tries that one answer has had for each kind of trouble."""

    def __init__(self) -> None:
        self._granted: Counter[Trouble] = Counter()

    def grant(self, troubles: set[Trouble]) -> Trouble | None:
        """The first of these that still earns another try, if any does."""
        for kind in Trouble:
            if kind in troubles and self._granted[kind] < _MORE_TRIES.get(kind, 1):
                self._granted[kind] += 1
                return kind
        return None


def control_job(language: Language, platform: str) -> Job | None:
    """The language's sample, which is known to be good. A plug-in may have none."""
    if not language.sample.is_file():
        return None
    key = Key(task="relu", size="full", platform=platform, language=language.name, model="control")
    response = SAMPLE_MARK.sub("", language.sample.read_text(encoding="utf-8"))
    return Job(key=key, category="control", task_source=_RELU, response=response)
