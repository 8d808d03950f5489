"""What a later turn is shown: the best answer so far and the latest, each with its feedback."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kbctl.generation.client import Messages
from kbctl.generation.prompts.strategies import Prompter
from kbctl.planning.layouts import response_in
from kbharness.common.files import read_text
from kbharness.formats.key import Key
from kbharness.formats.record import Status


@dataclass(frozen=True, order=True)
class _Attempt:
    """Ordered by merit. Of two that are equally good, the later is better."""

    passed: bool
    speedup: float
    turn: int
    feedback: str


class Turns:
    """Remembers the verdicts of each sample's turns, and writes the messages that follow them."""

    def __init__(self, folder: Path, prompter: Prompter) -> None:
        self._folder, self._prompter = folder, prompter
        self._attempts: dict[Key, dict[int, _Attempt]] = defaultdict(dict)

    def add(self, record: Mapping[str, Any]) -> None:
        key, passed = Key.of(record), record["status"] == Status.PASSED
        attempt = _Attempt(passed, record["speedup"] or 0, key.turn, record["feedback"])
        self._attempts[replace(key, turn=1)][key.turn] = attempt

    def after(self, key: Key) -> Messages:
        """The messages that follow the first prompt. There are none if the answer is gone."""
        attempts = self._attempts[replace(key, turn=1)]
        latest = attempts[key.turn]
        if not (messages := self._exchange(key, self._prompter.again(latest.feedback))):
            return []
        best = max(one for one in attempts.values() if one.turn <= key.turn)
        if best is latest:
            return messages
        reaction = self._prompter.best_so_far(best.feedback)
        return self._exchange(replace(key, turn=best.turn), reaction) + messages

    def _exchange(self, key: Key, reaction: str) -> Messages:
        if (answer := response_in(self._folder, key)).is_awaited:
            return []
        return [
            {"role": "assistant", "content": read_text(answer.path) or "(no answer)"},
            {"role": "user", "content": reaction},
        ]
