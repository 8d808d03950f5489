"""Ways to give both models the same weights, and when a failure calls for another way."""

import re
from dataclasses import dataclass

from kbharness.formats.record import Status
from kbharness.formats.verdict import Crash, OutOfMemory, Verdict
from kbharness.sandbox.channel import Message, typed

_ABOUT_DEVICES = re.compile(r"(?i)\b(cpu|devices?|host|numpy|generator)\b")


@dataclass(frozen=True)
class Weights:
    name: str
    # Drawing on the host is what upstream does, and takes seconds for a large layer.
    on_host: bool
    copied: bool


COPIED = Weights("copied", on_host=False, copied=True)
FROM_HOST = Weights("host, copied", on_host=True, copied=True)
SAME_SEED = Weights("host", on_host=True, copied=False)


class OtherWeights(Exception):
    """A model failed, but perhaps only because of how it got its weights."""

    def __init__(self, weights: Weights, verdict: Verdict | None = None) -> None:
        self.weights = weights
        self.verdict = verdict


@dataclass
class Doubts:
    """What is known, up to the first call, that could make a failure our doing."""

    # The models were built under another default device than torch's own.
    displaced: bool
    # Some constructor used the host's generator even so, as torch.Tensor(n, m) makes it.
    drew_on_host: bool
    # The candidate holds tensors that it may expect to be on the host.
    strays: bool = True
    unmatched_draws: bool = False
    overwritten: bool = False

    def note_copy(self, report: Message) -> None:
        self.strays = typed(report, "strays", bool)
        self.overwritten = typed(report, "changed", bool)
        # The same calls draw the same on a device. Other calls for as many numbers do so only
        # on the host.
        may_differ = self.drew_on_host or typed(report, "regrouped", bool)
        self.unmatched_draws = typed(report, "drawn", bool) and may_differ

    def cure(self, verdict: Verdict, compared_values: bool) -> Weights | None:
        if verdict.status is Status.WRONG_OUTPUT and compared_values:
            if self.displaced and self.unmatched_draws:
                return FROM_HOST
            # A constructor may fold or transpose a weight and keep its name, which a copy undoes.
            return SAME_SEED if self.overwritten else None
        if verdict.status is Status.RUNTIME_ERROR and not isinstance(verdict, OutOfMemory):
            misplaced = isinstance(verdict, Crash) or _ABOUT_DEVICES.search(verdict.message)
            return FROM_HOST if self.displaced and self.strays and misplaced else None
        return None
