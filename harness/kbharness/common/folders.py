"""Walking the folders of tasks and responses that people give us."""

import os
from collections.abc import Iterator
from pathlib import Path

from kbharness.errors import UserError

# What marks a folder as a run.
MANIFEST_FILE, RESPONSES_FOLDER = "manifest.json", "responses"
_MAX_DEPTH = 100


def require_folder(folder: Path, kind: str) -> None:
    if not folder.is_dir():
        trouble = "is a file, not a folder" if folder.exists() else "does not exist"
        raise UserError(f"The {kind} folder {folder} {trouble}.")


def require_utf8_name(name: str, path: Path) -> None:
    """Unpacking an archive from another system can leave names in that system's encoding."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise UserError(f"The name of {path} is not UTF-8. Rename it.") from None


def visible_files(root: Path) -> Iterator[tuple[Path, str]]:
    """Each file under a folder, with its path from there. Links are followed.

    Leaves out what is hidden, and the copies in runs, which a sweep of `.` writes beneath it.
    """
    return _walk(root, "", frozenset([root.resolve()]))


def _walk(folder: Path, prefix: str, links: frozenset[Path]) -> Iterator[tuple[Path, str]]:
    if prefix.count("/") > _MAX_DEPTH:
        top = folder.parents[_MAX_DEPTH - 1]
        raise UserError(f"The folders under {top} are nested over {_MAX_DEPTH} deep.")
    with os.scandir(folder) as listing:
        entries = {entry.name: entry for entry in listing if not entry.name.startswith(".")}
    if prefix and MANIFEST_FILE in entries and RESPONSES_FOLDER in entries:
        return
    for name, entry in sorted(entries.items()):
        path = folder / name
        if not entry.is_dir():
            yield path, prefix + name
        elif name.startswith("__"):
            continue
        elif not entry.is_symlink():
            yield from _walk(path, f"{prefix}{name}/", links)
        # A link back to a folder that is being walked would repeat its files without end.
        elif not any(above.is_relative_to(path.resolve()) for above in (*links, folder.resolve())):
            yield from _walk(path, f"{prefix}{name}/", links | {folder.resolve()})
