"""Tells the user what holds a platform's pods up, and decides when to stop waiting."""

import time
from collections.abc import Callable

from kbctl.common import terminal
from kbctl.scheduling.executors.kubernetes.jobs.manifests import Manifest
from kbctl.scheduling.executors.kubernetes.watching import diagnosis
from kbctl.scheduling.executors.kubernetes.watching.diagnosis import Obstacle
from kbharness.errors import UserError

_MAX_NOTES = 30
_FEWEST_FAILURES = 6
_EVENT_SECONDS = 2.0


class Health:
    """Watches a platform's pods for trouble, and decides when to stop waiting for them."""

    def __init__(self, platform: str, patience: float, parallelism: int) -> None:
        # Whether any record has come. Until then, trouble is taken to be the set-up's.
        self.has_worked = False
        self.is_muted = False
        self.cause = "Its record was lost."
        self._platform, self._patience = platform, patience
        self._max_failures = max(_FEWEST_FAILURES, 2 * parallelism)
        self._failed: set[str] = set()
        self._refusal: str | None = None
        self._said: set[str] = set()
        self._blocked_since: float | None = None
        self._events: list[Manifest] = []
        self._events_at = -_EVENT_SECONDS

    def say(self, message: str) -> None:
        if not self.is_muted and message not in self._said and len(self._said) < _MAX_NOTES:
            self._said.add(message)
            terminal.note(f"{self._platform}: {message}")

    def blame(self, cause: str) -> None:
        self.cause = cause
        self.say(cause)

    def observe(self, pod: Manifest) -> None:
        if cause := diagnosis.failure(pod):
            self._failed.add(pod["metadata"]["name"])
            self._refusal = cause if diagnosis.was_refused(pod) else self._refusal
            self.blame(cause)

    def require_no_refusal(self) -> None:
        if self._refusal and not self.has_worked:
            raise UserError(self._refusal)

    def is_stuck(
        self, job: str, pods: list[Manifest], warnings: Callable[[], list[Manifest]]
    ) -> bool:
        """Whether to give this Job up. Raises UserError if another would fare no better."""
        live = [pod for pod in pods if not diagnosis.is_over(pod)]
        obstacles = [diagnosis.pod_obstacle(pod) for pod in live]
        is_running = any(
            diagnosis.phase(pod) == "Running" and not obstacle
            for pod, obstacle in zip(live, obstacles, strict=True)
        )
        if len(self._failed) >= self._max_failures and not self.has_worked:
            raise UserError(f"Every pod fails. {self.cause}")
        if not is_running:
            obstacles += self._from_events(job, live, warnings)
        blocking = [obstacle for obstacle in obstacles if obstacle]
        is_blocked = bool(blocking) and None not in obstacles
        self._blocked_since = (self._blocked_since or time.monotonic()) if is_blocked else None
        seconds = time.monotonic() - self._blocked_since if self._blocked_since else 0.0
        for obstacle in blocking:
            # Pods that only wait for our other pods to finish need not be reported.
            is_queueing = not is_blocked or (self.has_worked and seconds < self._patience)
            if not (obstacle.is_lack_of_room and is_queueing):
                self.say(f"A pod cannot start. {obstacle.message}")
        if seconds < self._patience:
            return False
        worst = min(blocking, key=lambda obstacle: obstacle.is_lack_of_room)
        if not self.has_worked:
            raise UserError(
                f"No pod could start in {self._patience:g} s (--patience). {worst.message}"
            )
        if not worst.is_lack_of_room:
            self.cause, self._blocked_since = worst.message, None
        return not worst.is_lack_of_room

    def _from_events(
        self, job: str, live: list[Manifest], warnings: Callable[[], list[Manifest]]
    ) -> list[Obstacle]:
        """A pod that admission or a quota refuses never exists, and only events tell of it."""
        if time.monotonic() - self._events_at > _EVENT_SECONDS:
            self._events, self._events_at = warnings(), time.monotonic()
        names = {pod["metadata"]["name"] for pod in live}
        refusals = []
        for event in self._events:
            about = event["involvedObject"].get("name")
            if about == job and event.get("reason") == "FailedCreate":
                refusals.append(diagnosis.event_obstacle(event))
            elif about in names and event.get("reason") == "FailedCreatePodSandBox":
                self.say(diagnosis.event_obstacle(event).message)
        return [] if live else refusals[-1:]
