import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

# What each kernel must end up with, besides "no-capabilities" and "limits".
KERNELS = {
    "this-kernel": None,
    "rhel-9.7": ["landlock-6", "seccomp", "seccomp-signals"],
    "landlock-2": ["landlock-2", "seccomp", "seccomp-signals", "seccomp-truncation"],
    "landlock-1": ["landlock-1", "seccomp", "seccomp-signals", "seccomp-truncation"],
    "no-landlock": ["mount-namespace", "user-namespace", "seccomp", "seccomp-signals"],
    "no-user-namespaces": ["mount-namespace", "separate-user", "seccomp"],
    "no-namespaces": ["separate-user", "seccomp"],
}
HOSTS = [pytest.param(name, marks=pytest.mark.slow) if KERNELS[name] else name for name in KERNELS]


def can(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def can_stand_in_for(name):
    from kbharness.sandbox.means import landlock

    found = landlock.find()
    return {
        "rhel-9.7": lambda: found and found.guards_truncation,
        "landlock-2": lambda: found and found.allows_moves,
        "landlock-1": lambda: found,
        "no-landlock": lambda: can("unshare", "-Urpf", "--mount-proc", "true"),
        "no-user-namespaces": lambda: can("unshare", "-pf", "--mount-proc", "true"),
        "no-namespaces": lambda: os.geteuid() == 0,
    }[name]()


@pytest.fixture(scope="module", params=HOSTS)
def kernel(request):
    """Each kind of host in turn. The harnesses that a test starts take this one for it."""
    name = request.param
    with pytest.MonkeyPatch.context() as patch:
        if KERNELS[name]:
            if not can_stand_in_for(name):
                pytest.skip(f"this machine cannot stand in for {name}")
            patch.setenv("PYTHONPATH", f"{Path(__file__).with_name('older')}:/{name}")
        code = "from kbharness.sandbox import policy; print(*policy.require())"
        asked = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        if name == "no-namespaces" and "run as other users" in asked.stderr:
            pytest.skip(asked.stderr.strip().rpartition("UserError: ")[2])
        assert asked.returncode == 0, asked.stderr
        in_force = asked.stdout.split()
        assert KERNELS[name] in (None, in_force[:-2])
        yield SimpleNamespace(
            in_force=in_force,
            is_real=not KERNELS[name],
            hides_nothing=in_force[0] == "separate-user",
            # The zygote enforces the caps from outside, where Landlock's version plays no part.
            has_own_caps=not (KERNELS[name] and in_force[0].startswith("landlock")),
        )
