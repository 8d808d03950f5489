"""The rules by which an answer is judged. docs/protocol.md states them."""

from collections.abc import Callable
from dataclasses import dataclass

from kbharness.formats.job import ProtocolName
from kbharness.judge.inputs.weights import COPIED, SAME_SEED, Weights
from kbharness.judge.protocols import paper, strict
from kbharness.judge.trial import Outcome, Trial


@dataclass(frozen=True)
class Protocol:
    """One set of rules."""

    judge: Callable[[Trial], Outcome]
    # How the models get their weights in the first trial.
    first_weights: Weights
    # Whether torch may use TF32, in the baseline and in the candidate's process alike.
    uses_tf32: bool


PROTOCOLS: dict[str, Protocol] = {
    ProtocolName.STRICT: Protocol(strict.judge, COPIED, uses_tf32=True),
    ProtocolName.PAPER: Protocol(paper.judge, SAME_SEED, uses_tf32=False),
}
