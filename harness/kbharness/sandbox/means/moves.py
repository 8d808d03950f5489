"""Lets Python move files between folders under the first version of Landlock, which forbids it.

Triton's cache, among others, writes each file in a temporary folder and then moves it. Programs
such as `mv` copy when a move is refused in this way, and this makes Python do the same.
"""

import errno
import os
import shutil
import uuid
from collections.abc import Callable
from functools import wraps
from typing import Any


def copy_when_refused() -> None:
    for name in ("rename", "replace"):
        setattr(os, name, _copying(getattr(os, name)))


def _copying(move: Callable[..., None]) -> Callable[..., None]:
    @wraps(move)
    def move_or_copy(src: Any, dst: Any, **folders: int | None) -> None:
        try:
            return move(src, dst, **folders)
        except OSError as error:
            if error.errno != errno.EXDEV or any(folders.values()):
                raise
        source, target = os.fsdecode(src), os.fsdecode(dst)
        # The copy is made beside the target, so that the target still appears all at once.
        beside = os.path.join(os.path.dirname(target.rstrip("/")), f".{uuid.uuid4().hex}")
        if os.path.isdir(source) and not os.path.islink(source):
            shutil.copytree(source, beside, symlinks=True, copy_function=_copy)
            move(beside, target)
            shutil.rmtree(source)
        else:
            _copy(source, beside)
            move(beside, target)
            os.remove(source)

    return move_or_copy


def _copy(source: str, target: str) -> None:
    if not os.path.islink(source):
        # The sandbox ignores chmod, so a file can be executable only from its creation.
        os.close(os.open(target, os.O_WRONLY | os.O_CREAT, os.stat(source).st_mode | 0o200))
    shutil.copyfile(source, target, follow_symlinks=False)
