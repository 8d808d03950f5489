"""Writes a responses folder, so that whatever a kill leaves in it is true."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from kbctl.planning.layouts import SETTINGS_FILE, Response, stated_settings
from kbharness.common.files import MAX_TEXT_BYTES, locked, write_atomically
from kbharness.errors import UserError

_NOT_ASKED = "The model has not been asked yet."


def merged_settings(folder: Path, wanted: dict[str, Any]) -> dict[str, Any]:
    """The folder's settings once these answers are in it. Refuses to mix two kinds."""
    if not (stated := stated_settings(folder)):
        if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise UserError(
                f"{folder} holds files but no {SETTINGS_FILE} that says how they were made. "
                "Choose another --out."
            )
        return wanted
    sizes = stated.get("sizes", {})
    pairs = [(name, stated.get(name), wanted[name]) for name in wanted if name != "sizes"]
    pairs += [(f"{one} size", sizes.get(one, size), size) for one, size in wanted["sizes"].items()]
    for name, before, now in pairs:
        if before != now:
            raise UserError(
                f"{folder} holds answers whose {name} is {before}, not {now}. Choose another --out."
            )
    return stated | {"sizes": sizes | wanted["sizes"]}


@contextmanager
def claimed(folder: Path, settings: dict[str, Any], awaited: list[Response]) -> Iterator[None]:
    """Each awaited answer gets a marker first, so that its absence never reads as a failure."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / ".lock", wait=False))
        except BlockingIOError:
            raise UserError(f"Another kbctl is generating into {folder}.") from None
        _write_json(folder / SETTINGS_FILE, merged_settings(folder, settings))
        for response in awaited:
            if not response.path.exists():
                response.path.parent.mkdir(parents=True, exist_ok=True)
                response.path.write_text(_NOT_ASKED)
        yield


def save_answer(awaited: Response, text: str, details: dict[str, Any]) -> Response:
    content = text.encode(errors="replace")
    details["truncated"] = details["finish_reason"] == "length" or len(content) > MAX_TEXT_BYTES
    answer = awaited.answered()
    _write_json(answer.details_path, details)
    write_atomically(answer.path, content[:MAX_TEXT_BYTES].decode(errors="ignore").encode())
    awaited.path.unlink(missing_ok=True)
    return answer


def save_failure(awaited: Response, reason: str) -> None:
    write_atomically(awaited.path, f"The request failed. {reason}".encode(errors="replace"))


def _write_json(path: Path, data: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(data, indent=1).encode())
