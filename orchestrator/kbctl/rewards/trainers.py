"""Takes a trainer's arguments apart, and gives rewards in the form that it expects."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from kbctl.api import Answer, Client, Evaluator
from kbctl.api.base import BaseEvaluator
from kbctl.common.settings import RANGE, is_in_range
from kbctl.rewards.grading import graded
from kbctl.rewards.rows import OTHER_COLUMNS, TASK_COLUMNS, answer_of
from kbharness.errors import UserError
from kbharness.formats.record import Record, Status
from kbharness.platforms import PLATFORMS

_log = logging.getLogger("kbctl.rewards")

# Each process keeps its own, so that a Reward holds nothing that forking or pickling could break.
_evaluators: dict[str, BaseEvaluator] = {}
_locks: dict[int, threading.Lock] = {}


class Reward:
    """Reward functions for verl and TRL, with your own way of scoring a record.

    `score` turns a record into a number, or into None to leave the sample out. It is never asked
    about an `unjudged` record. With `servers`, or KBCTL_SERVERS, answers go to those servers and
    `options` are those of `Client`. Otherwise each process starts an `Evaluator` with `options` at
    its first call. `deadline` defaults to KBCTL_DEADLINE.
    """

    def __init__(
        self,
        score: Callable[[Record], float | None] = graded,
        *,
        servers: str | Sequence[str] | None = None,
        deadline: float | None = None,
        **options: Any,
    ) -> None:
        self._score, self._servers, self._deadline = score, servers, deadline
        self._options = options

    def compute_score(
        self,
        data_source: object = None,
        solution_str: str = "",
        ground_truth: object = None,
        extra_info: Mapping[str, Any] | None = None,
        **_: object,
    ) -> dict[str, Any]:
        """For verl. `ground_truth` is a task's name or source."""
        return self._for_verl(self._submit_one(solution_str, ground_truth, extra_info).result())

    async def compute_score_async(
        self,
        data_source: object = None,
        solution_str: str = "",
        ground_truth: object = None,
        extra_info: Mapping[str, Any] | None = None,
        **_: object,
    ) -> dict[str, Any]:
        future = await asyncio.to_thread(self._submit_one, solution_str, ground_truth, extra_info)
        return self._for_verl(await asyncio.wrap_future(future))

    def trl_reward(
        self, prompts: object = None, completions: Sequence[Any] = (), **columns: Any
    ) -> list[float | None]:
        """For TRL. The dataset needs a column `task_source`, `task` or `ground_truth`."""
        return [self._scored(future.result()) for future in self._submit_all(completions, columns)]

    async def trl_reward_async(
        self, prompts: object = None, completions: Sequence[Any] = (), **columns: Any
    ) -> list[float | None]:
        futures = await asyncio.to_thread(self._submit_all, completions, columns)
        return list(map(self._scored, await asyncio.gather(*map(asyncio.wrap_future, futures))))

    def _submit_one(
        self, response: str, task: object, extra_info: Mapping[str, Any] | None
    ) -> Future[Record]:
        row = {name: (extra_info or {}).get(name) for name in OTHER_COLUMNS}
        return self._evaluator().submit_many([self._answer(response, row | {"task": task})])[0]

    def _submit_all(
        self, completions: Sequence[Any], columns: dict[str, Any]
    ) -> list[Future[Record]]:
        if not any(name in columns for name in TASK_COLUMNS):
            raise UserError(
                "The dataset needs a column task_source, with code, or task, with names."
            )
        names = [name for name in (*TASK_COLUMNS, *OTHER_COLUMNS) if name in columns]
        rows = zip(completions, *(columns[name] for name in names), strict=True)
        return self._evaluator().submit_many(
            self._answer(completion, dict(zip(names, values, strict=True)))
            for completion, *values in rows
        )

    def _answer(self, completion: Any, cells: dict[str, Any]) -> Answer:
        answer = answer_of(completion, cells)
        if answer.deadline is not None:
            return answer
        return answer._replace(deadline=self._deadline or _deadline_from_environment())

    def _evaluator(self) -> BaseEvaluator:
        servers = self._servers or os.environ.get("KBCTL_SERVERS", "").strip()
        name = repr((servers, sorted(self._options.items())))
        with _locks.setdefault(os.getpid(), threading.Lock()):
            if name not in _evaluators or _evaluators[name].stopped:
                _evaluators[name] = (
                    Client(servers, **self._options) if servers else self._local_evaluator()
                )
            return _evaluators[name]

    def _local_evaluator(self) -> Evaluator:
        platform = os.environ.get("KBCTL_PLATFORM", "").strip() or None
        options: dict[str, Any] = {"platform": platform, "warm_up": False} | self._options
        evaluator = Evaluator(**options)
        # Trainers hide their GPUs from reward workers. On the CPU, right CUDA answers would fail.
        variables = [one.visibility_variable for one in PLATFORMS if one.visibility_variable]
        hiding = [name for name in variables if os.environ.get(name) == ""]
        if hiding and not options["platform"] and PLATFORMS[evaluator.platform].is_host:
            evaluator.close()
            raise UserError(
                f"This process sees no accelerator, because {hiding[0]} is empty. Set "
                "KBCTL_SERVERS to use `kbctl serve`, or KBCTL_PLATFORM=cpu to judge on the CPU."
            )
        return evaluator

    def _scored(self, record: Record) -> float | None:
        if record.status is Status.UNJUDGED:
            _log.warning("An answer to %r was not judged. %r", record.key.task, record.message)
            return None
        return self._score(record)

    def _for_verl(self, record: Record) -> dict[str, Any]:
        """verl needs a number for every sample, and the same keys."""
        score = self._scored(record)
        return {
            "score": 0.0 if score is None else float(score),
            "acc": float(record.status is Status.PASSED),
            "unjudged": score is None,
            "speedup": record.timing.speedup if record.timing else 0.0,
            "status": str(record.status),
            "message": record.message,
            "feedback": record.feedback,
        }


def _deadline_from_environment() -> float | None:
    text = os.environ.get("KBCTL_DEADLINE", "").strip()
    with suppress(ValueError):
        if is_in_range(seconds := float(text) if text else None):
            return seconds
    raise UserError(f"KBCTL_DEADLINE must be a number of seconds {RANGE}, not {text!r}.")
