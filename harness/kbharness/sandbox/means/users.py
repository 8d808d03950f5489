"""A user for each scratch folder, which keeps processes apart where root has no user namespaces."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from kbharness.sandbox.host import prctl

_PR_SET_DUMPABLE = 4
# No distribution gives out IDs from this range, and neither does systemd.
_FIRST_ID, _IDS = 0x7000_0000, 2**27


def become_owner_of(scratch: Path, devices: Iterable[Path]) -> None:
    """Processes that share a scratch folder run the same answer, and so are the same user."""
    user = _FIRST_ID + scratch.stat().st_ino % _IDS
    os.chown(scratch, user, user)
    os.setgroups(sorted({path.stat().st_gid for path in devices if path.exists()} - {0}))
    os.setresgid(user, user, user)
    os.setresuid(user, user, user)
    # A change of user has given the process's own files in /proc to root.
    prctl(_PR_SET_DUMPABLE, 1)


def can_reach(path: Path) -> bool:
    """Whether such a user can enter the folder or read the file."""
    real = path.resolve()
    needed = stat.S_IXOTH if real.is_dir() else stat.S_IROTH
    above = (folder.stat().st_mode & stat.S_IXOTH for folder in real.parents)
    return real.exists() and bool(real.stat().st_mode & needed) and all(above)
