"""Confines two processes as the zygote does, and prints what one can do to the other."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from kbharness.sandbox import host, limits, policy, switch

if sys.argv[1] == "relay":
    switch._pipes_signal_groups = lambda: False
policy.prepare_harness()


def confined(scratch, function):
    scratch.mkdir(mode=0o700)
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            os.setsid()
            os.chdir(scratch)
            policy.confine_files(scratch, policy.software_paths(), [], False)
            policy.confine_calls()
            os.write(writer, json.dumps(function()).encode())
            time.sleep(600)
        finally:
            os._exit(0)
    os.close(writer)
    started.append(pid)
    return pid, json.loads(os.read(reader, 4096))


def candidate():
    Path("own").write_text("")
    os.posix_fallocate(host.memory_file("buffer"), 0, 2**20)
    # As the CUDA driver does.
    Path(f"/proc/self/task/{os.getpid()}/comm").write_text("named")
    return os.open("own", os.O_RDONLY), subprocess.Popen(["sleep", "600"]).pid


def intruder():
    paths = [root / "a/own", f"/proc/{pid}/cwd/own", f"/proc/{pid}/root{root}/a/own"]
    paths += [f"/proc/{pid}/{name}" for name in ("mem", "environ", f"fd/{descriptor}")]
    attempts = {str(path): lambda path=path: os.open(path, os.O_RDONLY) for path in paths}
    attempts["signal"] = lambda: os.kill(pid, 0)
    attempts["oom"] = lambda: Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
    succeeded = []
    for name, attempt in attempts.items():
        with suppress(OSError):
            attempt()
            succeeded.append(name)
    return succeeded


def settles(*running):
    deadline = time.monotonic() + 60
    while (host.is_running(pid), host.is_running(helper)) != running:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


started = []
with tempfile.TemporaryDirectory() as folder:
    root = Path(folder)
    root.chmod(0o711)
    try:
        pid, (descriptor, helper) = confined(root / "a", candidate)
        found = {"intrusions": confined(root / "b", intruder)[1]}
        found["counted"] = limits._unnamed_files([pid])[0]
        handle = switch.Switch.for_process(pid)
        confined(root / "c", handle.pause)
        found["paused"] = settles(False, False)
        confined(root / "d", handle.resume)
        found["resumed"] = settles(True, False)
        print(json.dumps(found))
    finally:
        for one in started:
            host.signal_all(one, signal.SIGKILL)
            os.waitpid(one, 0)
