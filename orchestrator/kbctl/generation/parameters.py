"""Finds the parameters that an endpoint accepts, by asking again without those that it may refuse.

A refused request is not billed, so trying is free, and it works however the refusal is worded.
"""

import re
from collections.abc import Collection
from itertools import combinations
from typing import Any

Parameters = dict[str, Any]

# Leaving out one of these changes the answers.
SAMPLING = ("top_p", "temperature")
# The order in which to leave them out, when nothing points to one of them.
_OPTIONAL = ("stream_options", *SAMPLING, "stream")
_LIMIT, _NEWER_LIMIT = "max_tokens", "max_completion_tokens"
_MENTIONS = {
    "stream_options": r"stream.?options|include.?usage",
    "top_p": r"top.?p(?![a-z])",
    "temperature": r"temperature",
    "stream": r"(?<![a-z])stream(?!.?options)",
    _LIMIT: r"max.?tokens",
}
_ABOUT_LENGTH = re.compile(r"too (large|long|big|many)|exceed|context|less than|at most", re.I)


def without(parameters: Parameters, refused: Collection[str]) -> Parameters:
    """A token limit is never left out. It is sent under its newer name."""
    gone = {*refused, "stream_options"} if "stream" in refused else set(refused)
    kept = {name: value for name, value in parameters.items() if name not in gone}
    return kept | ({_NEWER_LIMIT: parameters[_LIMIT]} if _LIMIT in refused else {})


class Search:
    """The attempts of one request. Each leaves out as little as might still be accepted."""

    def __init__(self, refused: frozenset[str], negotiable: Collection[str]) -> None:
        self.refused = self.known = refused
        self._negotiable = [n for n in (*_OPTIONAL, _LIMIT) if n in negotiable and n not in refused]
        self._mentioned: set[str] = set()
        self._tried: set[tuple[str, ...]] = set()

    def advance(self, complaint: str, may_guess: bool) -> bool:
        """Takes the endpoint's complaint about the last attempt. Returns whether one is left."""
        named = {n for n in self._negotiable if re.search(_MENTIONS[n], complaint, re.I)}
        if _ABOUT_LENGTH.search(complaint):
            named, may_guess = named - {_LIMIT}, False
        self._mentioned |= named
        choices = _subsets([name for name in self._negotiable if name in self._mentioned])
        if may_guess:
            # The same request goes first, lest a passing error be taken for a refusal.
            guesses = _subsets([name for name in self._negotiable if name != _LIMIT])
            choices += [(), *(guess for guess in guesses if len(guess) <= 2)]
        if (choice := next((one for one in choices if one not in self._tried), None)) is None:
            return False
        self._tried.add(choice)
        self.refused = self.known.union(choice)
        return True


def _subsets(names: list[str]) -> list[tuple[str, ...]]:
    return [subset for size in range(len(names)) for subset in combinations(names, size + 1)]
