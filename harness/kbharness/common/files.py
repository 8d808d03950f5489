"""Reading people's files, and writing ours so that a kill never leaves half of one."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from kbharness.errors import UserError

MAX_TEXT_BYTES = 2**20
# What marks a folder as a run.
MANIFEST_FILE, RESPONSES_FOLDER = "manifest.json", "responses"


def read_text(path: Path) -> str:
    """A response or task file as text, with or without a byte-order mark or CRLF."""
    try:
        with path.open("rb") as file:
            # A pipe states no size.
            size = os.fstat(file.fileno()).st_size or MAX_TEXT_BYTES
            content = file.read(min(size, MAX_TEXT_BYTES) + 1)
        if len(content) > MAX_TEXT_BYTES:
            raise UserError(f"{path} is over the limit of 1 MB.")
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from error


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


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Blame `path` for an error, since a failed write names no file, or only a temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder, "file")
        with partial.open("wb") as file:
            yield file
        partial.replace(path)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold a lock that dies with its process. Without `wait`, raises BlockingIOError if taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def cache_folder() -> Path:
    """The one that the user chose; else in their home or, if that is read-only, a temporary one."""
    if chosen := os.environ.get("KBCTL_CACHE"):
        return Path(chosen).absolute()
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    usual = Path(shared, "kbctl").absolute()
    nearest = next(folder for folder in (usual, *usual.parents) if os.path.exists(folder))
    # A user with no home keeps the tilde.
    if not shared.startswith("~") and nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return usual
    return _private_folder(Path(tempfile.gettempdir(), f"kbctl.cache-{os.getuid()}"))


def _private_folder(folder: Path) -> Path:
    """The cache holds code that gets run, and anyone could have made this name first."""
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise UserError(
            f"Your home is read-only, and {folder} is not yours alone. "
            "Set KBCTL_CACHE to a folder for the cache."
        )
    return folder
