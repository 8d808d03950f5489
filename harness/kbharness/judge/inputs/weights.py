"""Ways to give both models the same weights, and when a failure calls for another way."""

import re
from dataclasses import dataclass

from kbharness.formats.messages.candidate import WeightsCopied
from kbharness.formats.record import Status
from kbharness.formats.verdict import Crash, OutOfMemory, Verdict

_ABOUT_DEVICES = re.compile(r"(?i)\b(cpu|devices?|host|numpy|generator)\b")


@dataclass(frozen=True)
class Weights:
    """A way to give the reference and the candidate the same weights."""

    name: str
    # Drawing on the host is what KernelBench does, and takes seconds for a large layer.
    on_host: bool


COPIED = Weights("copied", on_host=False)
FROM_HOST = Weights("host, copied", on_host=True)
# The published rule, under which nothing is copied.
SAME_SEED = Weights("host", on_host=True)


@dataclass(frozen=True)
class WeightMatching:
    """What is known by the first call that could make a failure our doing, not the answer's."""

    # The models were built under another default device than torch's own.
    displaced: bool
    # Some constructor used the host's generator even so, as torch.Tensor(n, m) does.
    drew_on_host: bool
    # None until the weights have been copied.
    copy: WeightsCopied | None = None

    def retry_with(self, verdict: Verdict, wrong_values: bool) -> Weights | None:
        """The other way to try, if this failure is one that it could cure."""
        copy = self.copy
        if wrong_values and copy:
            # The same calls draw the same numbers on a device. Different calls for as many
            # numbers do so only on the host.
            other_numbers = copy.differed and (self.drew_on_host or copy.regrouped)
            return FROM_HOST if self.displaced and other_numbers else None
        if verdict.status is Status.RUNTIME_ERROR and not isinstance(verdict, OutOfMemory):
            # The answer may hold a tensor of its own that it expects to be on the host.
            misplaced = isinstance(verdict, Crash) or _ABOUT_DEVICES.search(verdict.message)
            if self.displaced and misplaced and (copy is None or copy.unmatched):
                return FROM_HOST
        return None
