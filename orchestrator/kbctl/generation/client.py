"""One model behind one endpoint: what to send it, and when to ask again."""

import json
import random
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import openai

from kbctl.common import terminal
from kbctl.generation.endpoint import Endpoint
from kbctl.generation.parameters import SAMPLING, Parameters, Search, without
from kbctl.generation.reply import BadReply, Reply, read_reply
from kbctl.generation.transfer import Dropped, Overdue, Stalled, receive
from kbharness.errors import UserError

Messages = list[dict[str, str]]

# Retries of requests that may have been billed, whatever --retries says. A reply that was too slow
# would be so again.
_BILLED_RETRIES: dict[type[Exception], int] = {BadReply: 2, Dropped: 2, Stalled: 1, Overdue: 0}
# Failed requests in a row, each after its retries, that show an endpoint to be down.
_FAILURES_TO_GIVE_UP = 8
# Requests that are refused whatever they leave out, after which no more is guessed.
_FRUITLESS_SEARCHES = 3
_REFUSING = (400, 422)
_LONGEST_WAIT = 120
_SHORTEST_KEY, _LONGEST_REASON = 8, 400


class RequestFailed(Exception):
    """No answer came, through no fault of the model's."""


@dataclass(frozen=True)
class Limits:
    """How many requests run at once, how long each may take, and how often it is retried."""

    concurrency: int
    timeout: float
    stall_timeout: float
    retries: int


class ModelClient:
    """Asks one model through an OpenAI-compatible endpoint."""

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        parameters: Parameters,
        limits: Limits,
        refused: frozenset[str] | None = None,
    ) -> None:
        """`refused` has the sampling parameters that its earlier answers lack, if there are any."""
        self._name, self._endpoint, self._key = name, endpoint, endpoint.key(name)
        self._limits, self._parameters = limits, dict(parameters)
        if endpoint.extra_body.get("stream", True):
            self._parameters |= {"stream": True, "stream_options": {"include_usage": True}}
        self._sdk = openai.OpenAI(
            api_key=self._key or "none",
            base_url=endpoint.url() or "https://api.openai.com/v1",
            # Our own deadline comes first. This one only ends the read that was given up.
            timeout=openai.Timeout(limits.timeout + 1, connect=10),
            max_retries=0,
        )
        self._lock = threading.Lock()
        self._refused, self._has_answers = refused or frozenset(), refused is not None
        self._was_accepted, self._fruitless = False, 0
        self._outages: list[str] = []

    def ask(self, messages: Messages) -> tuple[Reply, Parameters]:
        """The reply, and the parameters that were sent for it.

        Raises RequestFailed, or UserError if no request can succeed until the user acts.
        """
        if len(outages := self._outages) >= _FAILURES_TO_GIVE_UP:
            raise RequestFailed(f"Not sent, as the endpoint seems to be down. {outages[-1]}")
        negotiable = self._parameters.keys() - self._endpoint.extra_body.keys()
        search = Search(self._refused, negotiable)
        failures: Counter[type[Exception]] = Counter()
        while True:
            sent = without(self._parameters, search.refused) | self._endpoint.extra_body
            try:
                reply = self._request(messages, sent)
            except openai.APIStatusError as error:
                if error.status_code in _REFUSING and search.known != self._refused:
                    # Another request has found what the endpoint accepts.
                    search = Search(self._refused, negotiable)
                elif not self._may_be_refusal(error, search):
                    self._wait_or_give_up(error, failures)
            except (BadReply, OSError) as error:
                self._wait_or_give_up(error, failures)
            else:
                self._settle(search.refused)
                return reply, sent

    def _request(self, messages: Any, parameters: Parameters) -> Reply:
        # We read the raw body, since some compatible servers send pages and errors with a 200.
        send = partial(
            self._sdk.chat.completions.with_streaming_response.create,
            model=self._endpoint.model or self._name,
            messages=messages,
            extra_body=parameters,
        )
        reply = read_reply(receive(send, self._limits.timeout, self._limits.stall_timeout))
        # A model never sees the key, so this came from the server. An answer is never edited.
        if _is_secret(self._key) and self._key in json.dumps(vars(reply)):
            raise BadReply("The reply quotes the API key, so it was not kept.")
        return reply

    def _may_be_refusal(self, error: openai.APIStatusError, search: Search) -> bool:
        """Whether to ask again at once, with what `search` now leaves out."""
        complaint = str(error.body)
        if error.status_code not in _REFUSING or _is_about_the_account(error):
            return False
        may_guess = not self._was_accepted and self._fruitless < _FRUITLESS_SEARCHES
        if search.advance(complaint, may_guess):
            return True
        self._fruitless += 1
        return False

    def _settle(self, refused: frozenset[str]) -> None:
        """The first answer fixes the sampling parameters of all the model's others."""
        with self._lock:
            changed = sorted((refused ^ self._refused).intersection(SAMPLING))
            if changed and self._has_answers:
                raise UserError(
                    f"The endpoint of {self._name} accepts {' and '.join(changed)} for some "
                    "answers and not for others, so they cannot be scored together. Choose "
                    "another --out."
                )
            for name in changed:
                terminal.note(f"{self._name} refuses {name}, so it uses its own default.")
            self._refused, self._outages = refused, []
            self._has_answers = self._was_accepted = True

    def _wait_or_give_up(self, error: Exception, failures: Counter[type[Exception]]) -> None:
        failures[type(error)] += 1
        wait = 2.0 ** min(failures.total() - 2, 3) * random.uniform(0.75, 1)
        reason = self._reason(f"{self._sdk.base_url.host}: {error}")
        if isinstance(error, openai.APIStatusError):
            reason = self._reason(f"HTTP {error.status_code}: {error.body}")
            self._require_passing(error, reason)
            wait = _retry_after(error.response.headers.get("retry-after", "")) or wait
        most = _BILLED_RETRIES.get(type(error), self._limits.retries)
        if failures.total() > self._limits.retries or failures[type(error)] > most:
            if not isinstance(error, BadReply | Overdue):
                self._outages.append(reason)
            raise RequestFailed(reason) from None
        time.sleep(min(wait, _LONGEST_WAIT))

    def _require_passing(self, error: openai.APIStatusError, reason: str) -> None:
        """Raises for an error that waiting will not cure."""
        if _is_about_the_account(error):
            variable = self._endpoint.key_variable
            advice = f"Check {variable} and its account" if variable else "Give it an api_key_env"
            message = f"The endpoint of {self._name} refuses the key. {advice}. {reason}"
            raise UserError(message) from None
        if error.status_code == 404:
            raise UserError(f"Check the name and base URL of {self._name}. {reason}") from None
        if error.status_code < 500 and error.status_code not in (408, 409, 429):
            raise RequestFailed(reason) from None

    def _reason(self, text: str) -> str:
        """Some servers quote the key. A short one is a placeholder, and may well be a word."""
        if len(self._key) >= _SHORTEST_KEY:
            text = text.replace(self._key, "[key]")
        return " ".join(text.split())[:_LONGEST_REASON]


def _is_secret(key: str) -> bool:
    """Whether it is unlike any word or number that a model might write by chance."""
    return len(key) >= 16 and not re.fullmatch(r"[a-z_]+|[A-Z_]+|\d+", key)


def _retry_after(header: str) -> float | None:
    """The header gives seconds or a date."""
    with suppress(ValueError):
        return max(0, float(header))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    return None


def _is_about_the_account(error: openai.APIStatusError) -> bool:
    status, message = error.status_code, str(error.body)
    if status == 400:
        return bool(re.search(r"api.?key", message, re.I))
    if status == 403:
        return not re.search(r"flagged|moderation|guardrail", message, re.I)
    return status in (401, 402) or (status == 429 and "insufficient_quota" in message)
