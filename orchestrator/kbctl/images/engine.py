"""The connection to a Docker engine, and its failures as messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from kbharness.errors import UserError


def connect() -> Any:
    """The SDK's low-level client, for the engine that DOCKER_HOST names."""
    import docker

    try:
        return docker.from_env(timeout=120).api
    except docker.errors.DockerException as error:
        raise UserError(
            f"Cannot reach a Docker engine. Start one, or set DOCKER_HOST. ({error})"
        ) from error


@contextmanager
def explained(action: str) -> Iterator[None]:
    import requests
    from docker.errors import DockerException

    try:
        yield
    except (DockerException, requests.RequestException) as error:
        reason = getattr(error, "explanation", None) or error
        raise UserError(f"Docker could not {action}: {reason}") from error


def progress(events: Iterable[dict[str, Any]]) -> Iterator[str]:
    """The text of a build, pull or push. The engine reports failure inside a 200 response."""
    from docker.errors import DockerException

    for event in events:
        if "error" in event:
            raise DockerException(event["error"])
        if text := event.get("stream", "").rstrip():
            yield text
