"""Injects one fault, at a random moment, into a sweep of right answers, and then resumes it.

    python tests/pipeline/injection.py --rounds 200 --side-by-side 4

A round's seed fixes its choices, though not which processes and files exist at that moment. Each
round has its own cache and temporary folder, and signals only descendants of its own sweep.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kbctl.diagnostics import conformance
from kbharness.build.fast.prebuilt import ensure_prebuilt
from kbharness.languages import LANGUAGES

TIMEOUT = 20
ROLES = ("orchestrator", "harness", "zygote", "sandboxed")
# The languages of a sweep, and whether its builds are in the cache already, with a weight.
SWEEPS = {
    (("cpp",), False): 12,
    (("cpp",), True): 4,
    (("triton",), False): 3,
    (("triton",), True): 1,
    (("cpp", "triton"), False): 1,
}
# Making the prebuilt headers takes most of a minute, so a round copies them in its place.
QUICK_PREBUILD = """
import os, shutil, sys
if "kbharness.build.fast.prebuild" in sys.orig_argv:
    shutil.copytree({prebuilt!r}, sys.orig_argv[-2])
    os._exit(0)
"""


@dataclass(frozen=True)
class Process:
    pid: int
    role: str
    started: int
    cpu_seconds: float

    @classmethod
    def at(cls, pid, role):
        fields = _status(pid)
        if fields[0] == b"Z":
            raise ProcessLookupError
        return cls(
            pid, role, int(fields[19]), sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        )

    def send(self, number):
        """Returns whether it was still there. A process that took over its id is left alone."""
        with suppress(OSError), os.fdopen(os.pidfd_open(self.pid)) as handle:
            if Process.at(self.pid, self.role).started == self.started:
                signal.pidfd_send_signal(handle.fileno(), number)
                return True
        return False


class Family:
    """A `kbctl` command and its descendants."""

    def __init__(self, pid):
        # How many generations below the command each process is. None for all others.
        self._depths = {pid: 0}

    def processes(self):
        """The sandboxed ones are judges, candidates and compilers, and tools are their children."""
        found, pids = [], {int(name) for name in os.listdir("/proc") if name.isdigit()}
        self._depths = {pid: depth for pid, depth in self._depths.items() if pid in pids}
        for pid in sorted(pids):
            with suppress(OSError):
                if (depth := self._depth(pid)) is not None:
                    is_python = (
                        Path(f"/proc/{pid}/comm").read_text().startswith(("python", "pytest"))
                    )
                    found.append(
                        Process.at(pid, ROLES[depth] if is_python and depth < 4 else "tool")
                    )
        return found

    def _depth(self, pid):
        if pid not in self._depths:
            parent = int(_status(pid)[1])
            above = self._depth(parent) if parent else None
            self._depths[pid] = None if above is None else above + 1
        return self._depths[pid]


class Sweep(subprocess.Popen, Family):
    def __init__(self, *arguments, **options):
        subprocess.Popen.__init__(self, *arguments, **options)
        Family.__init__(self, self.pid)


def _status(pid):
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def pick(rng, items, kind_of):
    """Each kind is as likely as any other, however few there are of it."""
    kinds = defaultdict(list)
    for item in items:
        kinds[kind_of(item)].append(item)
    return rng.choice(kinds[rng.choice(sorted(kinds))])


def kill(rng, processes, folder):
    victim = pick(rng, processes, lambda process: process.role)
    number = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
    return victim.send(number) and (f"kill {victim.role}", number.name)


def suspend(rng, processes, folder):
    everyone = rng.random() < 0.3
    victims = processes if everyone else [pick(rng, processes, lambda process: process.role)]
    stopped = [victim for victim in victims if victim.send(signal.SIGSTOP)]
    try:
        time.sleep(seconds := rng.choice([1, TIMEOUT + 2, TIMEOUT + 2]) if stopped else 0)
    finally:
        for victim in stopped:
            victim.send(signal.SIGCONT)
    return stopped and (f"suspend {'all' if everyone else victims[0].role}", f"{seconds} s")


def damage(rng, processes, folder):
    def kind_of(path):
        parts = path.relative_to(folder).parts
        if path.is_dir():
            return f"{parts[0]} folder"
        return "tmp file" if parts[0] == "tmp" else f"{parts[1]} file"

    # Half of the time it is a temporary one. A walk does not follow links out of the folder.
    top = folder / rng.choice(["cache", "tmp"])
    paths = [top]
    for place, folders, files in os.walk(top):
        paths += [Path(place, name) for name in sorted(folders + files)]
    # Most of the prebuilt files are small headers, which would crowd out the others.
    if rng.random() < 0.7:
        paths = [path for path in paths if "outlined" not in path.parts]
    with suppress(OSError):
        path = pick(rng, [path for path in paths if not path.is_symlink()], kind_of)
        kind, how = kind_of(path), rng.choice(["delete", "empty", "truncate", "overwrite"])
        if path.is_dir():
            how = "delete"
            shutil.rmtree(path, ignore_errors=True)
        elif how == "delete":
            path.unlink()
        else:
            with path.open("r+b") as file:
                file.seek(at := 0 if how == "empty" else int(path.stat().st_size * rng.random()))
                file.write(rng.randbytes(512)) if how == "overwrite" else file.truncate(at)
        return f"damage {kind}", f"{how} {path.relative_to(folder)}"


@dataclass(frozen=True)
class Result:
    seed: int
    languages: tuple
    fault: str
    detail: str
    was_resumed: bool
    # Empty if the round went as it should.
    complaint: str


class Rounds:
    def __init__(self, folder, cache, real_prebuild=False):
        self._folder, self._prebuilt = folder, ensure_prebuilt(cache, with_cuda=False)
        (folder / "site").mkdir()
        if not real_prebuild:
            stand_in = QUICK_PREBUILD.format(prebuilt=str(self._prebuilt))
            (folder / "site/sitecustomize.py").write_text(stand_in)
        # For each kind of sweep, the CPU time at which its zygote starts and at which it ends.
        self._spans = {}

    def play(self, seeds, side_by_side=1):
        kinds = {seed: random.Random(seed).choices([*SWEEPS], SWEEPS.values())[0] for seed in seeds}
        with ThreadPoolExecutor(side_by_side) as pool:
            cold = {(languages, False) for languages, _ in kinds.values()}
            list(pool.map(self._rehearse, cold))
            list(pool.map(self._rehearse, set(kinds.values()) - cold))
            rounds = [pool.submit(self._round, seed, kind) for seed, kind in kinds.items()]
            yield from (finished.result() for finished in as_completed(rounds))

    def _rehearse(self, kind):
        """A sweep with no fault shows how long one takes, and leaves builds for the warm ones."""
        folder = self._lay_out(f"{'-'.join(kind[0])}-{kind[1]}", kind)
        sweep, start, end = self._sweep(folder), 0, 0
        while sweep.poll() is None:
            processes = sweep.processes()
            if any(process.role == "sandboxed" for process in processes):
                end = max(end, sum(process.cpu_seconds for process in processes))
                start = start or end
            time.sleep(0.1)
        assert sweep.returncode == 0, (folder / "log").read_text()
        self._spans[kind] = start, end

    def _round(self, seed, kind):
        rng = random.Random(f"round {seed}")
        fault = rng.choice([kill, suspend, damage, damage])
        start, end = self._spans[kind]
        # CPU time says how far a sweep has come whatever the load. Its imports get fewer faults.
        share = rng.random() if rng.random() < 0.92 else -rng.random()
        while True:
            folder = self._lay_out(str(seed), kind)
            sweep, seen, done = self._sweep(folder), set(), None
            began = None
            while not done and sweep.poll() is None:
                processes = sweep.processes()
                spent = sum(process.cpu_seconds for process in processes)
                if began is None and any(process.role == "sandboxed" for process in processes):
                    began = spent
                if share < 0:
                    is_due = spent >= -share * start
                else:
                    is_due = began is not None and spent - began >= share * (end - start)
                if processes and is_due:
                    seen, done = processes, fault(rng, processes, folder)
                time.sleep(0.3 if began is None and share >= 0 else 0.06)
            if done:
                break
            # The sweep was over first, so this does not count as a round.
            share *= 0.7
            shutil.rmtree(folder)
        was_resumed, complaint = self._finish(sweep, folder, len(kind[0]), seen)
        if not complaint:
            shutil.rmtree(folder, ignore_errors=True)
        return Result(seed, kind[0], *done, was_resumed, complaint)

    def _finish(self, sweep, folder, answers, seen):
        try:
            if was_resumed := sweep.wait(600) != 0:
                (sweep := self._sweep(folder)).wait(600)
        except subprocess.TimeoutExpired:
            for process in sweep.processes():
                process.send(signal.SIGKILL)
            return False, f"The sweep hangs: {folder}"
        if sweep.returncode:
            return was_resumed, f"The resumed sweep failed: {(folder / 'log').read_text()[-2000:]}"
        records = map(json.loads, (folder / "run/records.jsonl").read_text().splitlines())
        verdicts = [
            (one["status"], one["message"]) for one in records if one["status"] != "unjudged"
        ]
        if [status for status, _ in verdicts] != ["passed"] * answers:
            return was_resumed, f"{verdicts} in {folder}"
        left = [process for process in seen if process.send(0)]
        return was_resumed, f"Still running: {left}" if left else ""

    def _lay_out(self, name, kind):
        folder, (languages, is_warm) = self._folder / name, kind
        shutil.copytree(self._prebuilt, folder / "cache/kits" / self._prebuilt.name)
        if is_warm:
            cold = self._folder / f"{'-'.join(languages)}-False"
            shutil.copytree(cold / "cache/builds", folder / "cache/builds")
        (folder / "tmp").mkdir()
        for language in languages:
            job = conformance.job(conformance.RIGHT, "cpu", LANGUAGES[language])
            files = {
                "tasks/tiny/relu.py": job.task_source.replace("64, 256", "4, 64"),
                f"responses/model/{language}/relu/0.txt": job.response,
            }
            for relative, text in files.items():
                (folder / relative).parent.mkdir(parents=True, exist_ok=True)
                (folder / relative).write_text(text)
        return folder

    def _sweep(self, folder):
        command = [sys.executable, "-m", "kbctl", "sweep", "--platforms", "cpu", "--out", "run"]
        command += ["--responses", "responses", "--task-dir", "tasks", "--timeout", str(TIMEOUT)]
        places = {"KBCTL_CACHE": folder / "cache", "TMPDIR": folder / "tmp"}
        modules = [str(self._folder / "site"), os.environ.get("PYTHONPATH")]
        places["PYTHONPATH"] = os.pathsep.join(filter(None, modules))
        # Without its own, a sweep would use the machine's temporary folder.
        (folder / "tmp").mkdir(exist_ok=True)
        with (folder / "log").open("a") as log:
            return Sweep(
                command,
                cwd=folder,
                env=os.environ | {name: str(path) for name, path in places.items()},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--side-by-side", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--real-prebuild", action="store_true", help="compile damaged headers anew")
    options = parser.parse_args()
    cache = Path(os.environ.get("KBCTL_CACHE") or Path(__file__).parents[2] / "build/test-cache")
    folder = Path(tempfile.mkdtemp(prefix="injection-"))
    seeds = range(options.first_seed, options.first_seed + options.rounds)
    results = []
    for result in Rounds(folder, cache, options.real_prebuild).play(seeds, options.side_by_side):
        results.append(result)
        print(result, flush=True)
    for fault, count in sorted(Counter(result.fault for result in results).items()):
        print(f"{count:4} {fault}")
    failed = [result.seed for result in results if result.complaint]
    resumed = sum(result.was_resumed for result in results)
    print(f"{len(results)} rounds, {resumed} resumed, {len(failed)} failed {failed or ''}")
    if not failed:
        shutil.rmtree(folder)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
