"""Every means of confinement keeps processes apart, and a machine with none is refused."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kbctl.scheduling.executors import EXECUTORS, Workload
from kbharness.errors import UserError
from kbharness.formats.job import Settings
from kbharness.sandbox import host, policy, switch
from kbharness.sandbox.means import choice, users


@pytest.mark.parametrize("pipes", ["signalling", "relay"])
def test_a_confined_process_can_pause_its_neighbour_and_do_nothing_else_to_it(kernel, pipes):
    command = [sys.executable, Path(__file__).with_name("neighbours.py"), pipes]

    ended = subprocess.run(command, capture_output=True, text=True)

    expected = {"intrusions": [], "counted": 2**20, "paused": True, "resumed": True}
    assert json.loads(ended.stdout or "null") == expected, ended.stderr


def test_linux_needs_no_relay():
    assert switch._pipes_signal_groups()


def test_a_machine_with_no_means_is_refused_and_told_what_would_work(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{Path(__file__).with_name('older')}:/no-namespaces")
    monkeypatch.setattr(choice.landlock, "find", lambda: None)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(choice, "best", choice.best.__wrapped__)

    said = r"no Landlock, no user namespaces \(Operation not.*--executor docker.*--no-sandbox"
    with pytest.raises(UserError, match=said):
        EXECUTORS["local"].check(Workload("cpu", ["cpp"], Settings()))


def test_separate_users_are_refused_where_they_could_read_the_users_files(monkeypatch, tmp_path):
    monkeypatch.setattr(choice, "best", lambda: choice.FALLBACKS["separate users"])
    monkeypatch.setattr(users, "can_reach", lambda path: path != Path.home())
    monkeypatch.chdir(tmp_path)

    with pytest.raises(UserError, match=f"chmod o-rwx {tmp_path}"):
        policy.require()


def test_an_allowed_file_that_a_separate_user_cannot_read_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(choice, "best", lambda: choice.FALLBACKS["mount namespaces"])
    (tmp_path / "weights.pt").touch(0o600)

    with pytest.raises(UserError, match=r"cannot read .*weights.pt"):
        policy.require([str(tmp_path / "weights.pt")])


JOB = "slurm/job_7"
CGROUPS = {
    "v2 under Slurm": (
        f"0::/{JOB}/step_0",
        "/ {} rw - cgroup2 cgroup2 rw",
        {f"{JOB}/step_0/memory.max": "max", f"{JOB}/memory.max": 8, "slurm/memory.max": 64},
    ),
    "v1 under Slurm": (
        f"5:cpu,cpuacct:/other\n4:memory:/{JOB}\n0::/",
        "/ {} rw shared:9 - cgroup cgroup rw,memory",
        {f"{JOB}/memory.limit_in_bytes": 8, "memory.limit_in_bytes": 2**63 - 4096},
    ),
    "v1 in Docker": (
        "4:memory:/docker/abc",
        "/docker/abc {} ro - cgroup cgroup rw,memory",
        {"memory.limit_in_bytes": 8},
    ),
    "v2 in Docker": ("0::/", "/ {} ro - cgroup2 cgroup rw", {"memory.max": 8}),
}


@pytest.mark.parametrize("name", CGROUPS)
def test_the_memory_limit_is_that_of_the_processs_own_cgroup(name, tmp_path):
    groups, mount, files = CGROUPS[name]
    (tmp_path / "cgroup").write_text(groups + "\n")
    mounts = f"22 1 0:21 / /proc rw - proc proc rw\n36 32 0:33 {mount.format(tmp_path / 'fs')}\n"
    (tmp_path / "mountinfo").write_text(mounts)
    for path, limit in files.items():
        (tmp_path / "fs" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "fs" / path).write_text(f"{limit}\n")

    assert min(host.cgroup_memory_limits(tmp_path)) == 8
