"""Why a pod does not start or did not finish. A Job's own status says neither."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from kbctl.scheduling.executors.kubernetes import wire
from kbctl.scheduling.executors.kubernetes.jobs.manifests import Manifest

_NORMAL_WAITS = ("ContainerCreating", "PodInitializing")
# A deleted pod that still exists after this long is taken to be on a dead node.
_LOST_AFTER = timedelta(minutes=2)


@dataclass(frozen=True)
class Obstacle:
    """Why a pod cannot start, in words for the user."""

    message: str
    # It clears by itself when another pod ends.
    is_lack_of_room: bool = False


def phase(pod: Manifest) -> str:
    return str(pod["status"].get("phase"))


def is_over(pod: Manifest) -> bool:
    return phase(pod) in ("Succeeded", "Failed")


def is_finished(job: Manifest) -> bool:
    return any(_condition(job, kind, "True") for kind in ("Complete", "Failed"))


def pod_obstacle(pod: Manifest) -> Obstacle | None:
    if condition := _condition(pod, "PodScheduled", "False"):
        return Obstacle(f"{condition.get('reason')}: {condition.get('message')}", True)
    waiting = _state(pod, "waiting")
    if waiting and waiting.get("reason") not in _NORMAL_WAITS:
        return Obstacle(f"{waiting.get('reason')}: {waiting.get('message', '')}")
    deadline = pod["metadata"].get("deletionTimestamp")
    if deadline and datetime.now(UTC) - datetime.fromisoformat(deadline) > _LOST_AFTER:
        return Obstacle(f"The node {pod['spec'].get('nodeName')} does not answer.")
    return None


def event_obstacle(event: Manifest) -> Obstacle:
    message = f"{event.get('reason')}: {event.get('message')}"
    return Obstacle(message, "exceeded quota" in message)


def failure(pod: Manifest) -> str | None:
    """None also for a pod that was preempted or evicted, which is nobody's fault."""
    if phase(pod) != "Failed" or _condition(pod, "DisruptionTarget", "True"):
        return None
    status, ended = pod["status"], _state(pod, "terminated")
    if was_refused(pod):
        return str(ended.get("message", "")).strip()
    # The kubelet falls back on the end of the log, which may be records.
    last_words = ended.get("message", "").splitlines()[-1:]
    facts = [
        status.get("reason") or ended.get("reason"),
        status.get("message"),
        ended and f"exit status {ended['exitCode']}",
        *[line for line in last_words if not line.endswith("}")],
    ]
    node = pod["spec"].get("nodeName")
    return f"A pod on {node} failed: {', '.join(str(fact) for fact in facts if fact)}."


def was_refused(pod: Manifest) -> bool:
    return _state(pod, "terminated").get("exitCode") == wire.REFUSED_STATUS


def _condition(item: Manifest, kind: str, status: str) -> Manifest | None:
    conditions = item["status"].get("conditions") or []
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), None)


def _state(pod: Manifest, name: str) -> dict[str, Any]:
    statuses = pod["status"].get("containerStatuses") or []
    ours = (status["state"].get(name) for status in statuses if status["name"] == "harness")
    return next(ours, None) or {}
