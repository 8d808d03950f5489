"""Finds, by trying them, the best means of confinement that this machine offers."""

import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

from kbharness.sandbox.means import landlock, seccomp
from kbharness.sandbox.means.landlock import Landlock


@dataclass(frozen=True)
class Means:
    """What keeps a confined process from files and from other processes, besides seccomp."""

    landlock: Landlock | None = None
    # Whether it sees only the allowed files and kbctl's own processes.
    namespaces: bool = False
    separate_user: bool = False

    @property
    def guards_signals(self) -> bool:
        return self.landlock.guards_signals if self.landlock else self.separate_user

    @property
    def guards_truncation(self) -> bool:
        return self.landlock.guards_truncation if self.landlock else True

    def names(self) -> list[str]:
        """For the record."""
        used = {
            f"landlock-{self.landlock and self.landlock.version}": bool(self.landlock),
            "mount-namespace": self.namespaces,
            "user-namespace": self.namespaces and not self.separate_user,
            "separate-user": self.separate_user,
            "seccomp": True,
            "seccomp-signals": not self.guards_signals,
            "seccomp-truncation": not self.guards_truncation,
        }
        return [*(name for name in used if used[name]), "no-capabilities", "limits"]


# Without Landlock, the first of these that works is used. The last two need root.
FALLBACKS = {
    "user namespaces": Means(namespaces=True),
    "mount namespaces": Means(namespaces=True, separate_user=True),
    "separate users": Means(separate_user=True),
}


@cache
def best() -> Means | str:
    """The means, or else what this machine lacks. Forks of this process inherit the answer."""
    if not seccomp.supported():
        return "no seccomp filters"
    if found := landlock.find():
        return Means(found)
    lacks = ["no Landlock"]
    for name, means in FALLBACKS.items():
        if means.separate_user and os.geteuid():
            continue
        command = [sys.executable, "-P", "-m", "kbharness.sandbox.means.trial", name]
        trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if not trial.returncode:
            return means
        reason = trial.stderr.strip().rpartition("\n")[2]
        lacks.append(f"no {name} ({reason})")
    return ", ".join(lacks)
