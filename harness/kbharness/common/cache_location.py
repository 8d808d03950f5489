"""Choosing the folder for builds and other work that later runs can use again."""

import os
import stat
import tempfile
from pathlib import Path

from kbharness.errors import UserError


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
