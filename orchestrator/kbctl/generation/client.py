"""One model behind one endpoint. The SDK retries rate limits, outages and timeouts."""

import json
import re
import threading
import time
from dataclasses import dataclass
from typing import Any

import openai

from kbctl.common import terminal
from kbctl.generation.endpoint import Endpoint
from kbharness.errors import UserError

Messages = list[dict[str, str]]

# An empty reply may have been paid for, so it is retried less often than an error is.
_EMPTY_RETRIES = 2
# Failed requests in a row, each after its retries, that show an endpoint to be down.
_FAILURES_TO_GIVE_UP = 8
_REFUSAL = re.compile(
    r"unsupported|not support|deprecated|not allowed|not permitted|cannot both|unrecognized", re.I
)
_SHORTEST_KEY, _LONGEST_REASON = 8, 400


class RequestFailed(Exception):
    """No answer came, through no fault of the model's."""


@dataclass(frozen=True)
class Reply:
    """A model's answer, with what the endpoint reported about it."""

    text: str
    finish_reason: str | None
    usage: dict[str, Any] | None
    served_by: str | None
    # The sampling parameters that the endpoint accepted.
    parameters: dict[str, Any]


class ModelClient:
    """Asks one model through an OpenAI-compatible endpoint."""

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        parameters: dict[str, Any],
        timeout: float,
        retries: int,
    ) -> None:
        self._name, self._endpoint, self._key = name, endpoint, endpoint.key(name)
        self._parameters = {key: value for key, value in parameters.items() if value is not None}
        self._sdk = openai.OpenAI(
            api_key=self._key or "none",
            base_url=endpoint.url() or "https://api.openai.com/v1",
            timeout=openai.Timeout(timeout, connect=min(timeout, 10)),
            max_retries=retries,
        )
        self._lock = threading.Lock()
        self._outages: list[str] = []

    def ask(self, messages: Messages) -> Reply:
        """Raises RequestFailed, or UserError if no request can succeed until the user acts."""
        if len(outages := self._outages) >= _FAILURES_TO_GIVE_UP:
            raise RequestFailed(f"Not sent, as the endpoint seems to be down. {outages[-1]}")
        empties = 0
        while True:
            parameters = self._parameters
            try:
                reply = self._reply(self._post(messages, parameters), parameters)
            except openai.APIStatusError as error:
                if not self._adapt(error, parameters):
                    raise self._failure(error) from None
            except openai.APIConnectionError as error:
                raise self._outage(f"{self._sdk.base_url.host}: {error}") from None
            except RequestFailed:
                if (empties := empties + 1) > min(self._sdk.max_retries, _EMPTY_RETRIES):
                    raise
                time.sleep(empties / 2)
            else:
                self._outages = []
                return reply

    def _post(self, messages: Any, parameters: dict[str, Any]) -> str:
        # We parse the raw body, since some compatible servers send pages and errors with a 200.
        return self._sdk.chat.completions.with_raw_response.create(
            model=self._endpoint.model or self._name,
            messages=messages,
            extra_body=parameters | self._endpoint.extra_body,
        ).http_response.text

    def _reply(self, body: str, parameters: dict[str, Any]) -> Reply:
        try:
            data = json.loads(self._redacted(body))
            choice = data["choices"][0]
            text = choice["message"].get("content") or choice["message"].get("refusal") or ""
            if isinstance(text, list):
                text = "".join(part.get("text") or "" for part in text)
            ending, is_blank = choice.get("finish_reason"), not text.strip()
        except (ValueError, LookupError, TypeError, AttributeError):
            raise RequestFailed(self._reason(f"The reply holds no answer: {body}")) from None
        if ending in ("error", "content_filter"):
            raise RequestFailed(f"The provider ended the reply with {ending}.")
        # A model that spends all its tokens on reasoning has answered, with nothing.
        if is_blank and ending != "length":
            raise RequestFailed("The reply was empty.")
        usage = data.get("usage") if isinstance(data.get("usage"), dict) else None
        return Reply(text, ending, usage, data.get("model"), parameters | self._endpoint.extra_body)

    def _adapt(self, error: openai.APIStatusError, sent: dict[str, Any]) -> bool:
        """Stop sending a parameter that the model refuses. Returns whether to ask again."""
        if error.status_code not in (400, 422) or not _REFUSAL.search(str(error.body)):
            return False
        names = ("max_tokens", "max_completion_tokens", "top_p", "temperature")
        named = [name for name in names if name in sent and name in str(error.body)]
        if not named:
            return False
        refused = str(error.param) if error.param in named else named[0]
        with self._lock:
            # Another thread may have got here first.
            if self._parameters is sent:
                self._parameters = {key: value for key, value in sent.items() if key != refused}
                if refused == "max_tokens":
                    self._parameters["max_completion_tokens"] = sent[refused]
                else:
                    terminal.note(f"{self._name} refuses {refused}, so it uses its own default.")
        return True

    def _failure(self, error: openai.APIStatusError) -> Exception:
        status, reason = error.status_code, self._reason(f"HTTP {error.status_code}: {error.body}")
        if _is_about_the_account(status, str(error.body)):
            variable = self._endpoint.key_variable
            advice = f"Check {variable} and its account" if variable else "Give it an api_key_env"
            return UserError(f"The endpoint of {self._name} refuses the key. {advice}. {reason}")
        if status == 404:
            return UserError(f"Check the name and base URL of {self._name}. {reason}")
        return self._outage(reason) if status == 429 or status >= 500 else RequestFailed(reason)

    def _outage(self, reason: str) -> RequestFailed:
        self._outages.append(reason)
        return RequestFailed(reason)

    def _reason(self, text: str) -> str:
        return " ".join(self._redacted(text).split())[:_LONGEST_REASON]

    def _redacted(self, text: str) -> str:
        """Some servers quote the key. A short one is a placeholder, and may well be a word."""
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_KEY else text


def _is_about_the_account(status: int, message: str) -> bool:
    if status == 400:
        return bool(re.search(r"api.?key", message, re.I))
    if status == 403:
        return not re.search(r"flagged|moderation|guardrail", message, re.I)
    return status in (401, 402) or (status == 429 and "insufficient_quota" in message)
