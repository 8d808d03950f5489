"""Sends many tasks through `kbctl serve` and two real Ray nodes, one of which dies and returns.

    python benchmarks/rewards/ray_soak.py --requests 5000 --tasks 200

A fifth of the requests crash, hang or are malformed: half by their task and half by their answer.
Each node gets half of the cores. The script runs itself again in a network namespace of its own,
so that Ray reaches nothing.
"""

import argparse
import importlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import Future, as_completed, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests

from kbctl import Answer, Client, Record, Status
from kbharness.formats.record import text_hash, well_formed

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))
ray_cluster, support = map(importlib.import_module, ["doubles.ray_cluster", "support"])

RIGHT = (ROOT / "examples/responses/careful/cpp/relu/0.md").read_text()
# Each answer has the verdict that it must get, and its deadline.
FAILING = [
    (support.answer("return -x"), Status.WRONG_OUTPUT, None),
    (support.answer("return x.nope"), Status.RUNTIME_ERROR, None),
    (RIGHT.replace("return out;", "return out"), Status.BUILD_FAILED, None),
    ("I would write a __global__ kernel.", Status.NO_CODE, None),
]
FAULTY = [
    (support.answer("os.abort()"), Status.RUNTIME_ERROR, None),
    (support.answer("time.sleep(999)"), Status.TIMED_OUT, 5.0),
    ("class ModelNew(nn.Module: \ud800", Status.BUILD_FAILED, None),
]
# The body of each broken task's forward, and its deadline.
BROKEN = [("time.sleep(999)", 0.5), ("os.abort()", None), ("return (", None)]
REPORT_SECONDS = 10
START = time.monotonic()


def say(text: str) -> None:
    print(f"{time.monotonic() - START:4.0f} s  {text}", flush=True)


def cases(options: argparse.Namespace) -> list[tuple[Answer, Status]]:
    """The samples of one task follow each other, as they do in a trainer's batch."""
    chance, made = random.Random(0), []
    for number in range(options.requests):
        task, forward = number * options.tasks // options.requests, "return torch.relu(x)"
        if task % 10 == 1:
            forward, deadline = BROKEN[task // 10 % len(BROKEN)]
            response, status = FAILING[0][0], Status.UNJUDGED
        elif number % 9 == 0:
            response, status, deadline = FAULTY[number // 9 % len(FAULTY)]
        elif chance.random() < options.right:
            response, status, deadline = RIGHT, Status.PASSED, None
        else:
            response, status, deadline = chance.choice(FAILING)
        answer = Answer(
            # Identical code might be judged only once.
            response=response.replace("class ModelNew", f"# Answer {number}\nclass ModelNew"),
            task_source="import os, time\n" + support.task(forward, f"torch.rand(8, {33 + task})"),
            id=str(number),
            deadline=deadline,
        )
        made.append((answer, status))
    return made


def footprint(processes: list[int]) -> str:
    """The mean memory and descriptors of those that last, and how many others there are."""
    pages, descriptors, confined = [], [], 0
    for pid in processes:
        with suppress(OSError):
            # A confined process works in a folder of its own.
            if Path(f"/proc/{pid}/cwd").readlink() != Path.cwd():
                confined += 1
                continue
            pages.append(int(Path(f"/proc/{pid}/statm").read_text().split()[1]))
            descriptors.append(len(os.listdir(f"/proc/{pid}/fd")))
    count = len(pages) or 1
    megabytes = sum(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20 / count
    text = f"{len(pages)} x {megabytes:.0f} MB, {sum(descriptors) / count:.0f} descriptors"
    return text + f", {confined} confined" * bool(confined)


class Soak:
    """The requests, the node that is to die, and what has come back so far."""

    def __init__(self, options: argparse.Namespace, url: str, server: int, node: Any) -> None:
        self._options, self._url, self._server, self._node = options, url, server, node
        self._statuses, self._unexpected = Counter[str](), 0
        self._latest, self._longest_gap = time.monotonic(), 0.0

    def run(self) -> bool:
        self._await_harnesses()
        todo, start = cases(self._options), time.monotonic()
        with Client(self._url, concurrency=self._options.clients) as client:
            futures = dict(zip(client.submit_many(one for one, _ in todo), todo, strict=True))
            threading.Thread(target=self._report_until_done, args=(futures,), daemon=True).start()
            restart = threading.Thread(target=self._restart_node)
            self._latest = start
            for count, future in enumerate(as_completed(futures)):
                self._check(future.result(), *futures[future])
                if count == len(todo) // 4:
                    restart.start()
        seconds = time.monotonic() - start
        restart.join()
        self._await_harnesses()
        metrics = requests.get(f"{self._url}/metrics").text.splitlines()
        given = sum(float(one.split()[-1]) for one in metrics if one.startswith("kbctl_verdicts_t"))
        say(f"{dict(self._statuses)} in {seconds:.0f} s, at most {self._longest_gap:.1f} s apart.")
        say(f"The server gave {given:.0f} records for {len(todo)} requests.")
        return given == len(todo) and not self._unexpected

    def _check(self, record: Record, answer: Answer, expected: Status) -> None:
        before, self._latest = self._latest, time.monotonic()
        self._longest_gap = max(self._longest_gap, self._latest - before)
        self._statuses[record.status.value] += 1
        is_its_own = record.candidate_hash == text_hash(well_formed(answer.response))
        if record.status is not expected or not is_its_own:
            self._unexpected += 1
            say(f"Answer {answer.id} should be {expected}, not {record.status}: {record.message}")

    def _restart_node(self) -> None:
        self._node.kill()
        say("Killed one node.")
        self._node = start_node(self._options)
        say("Started it again.")

    def _ready(self) -> int:
        return int(requests.get(f"{self._url}/healthz").json()["devices"])

    def _await_harnesses(self) -> None:
        support.eventually(lambda: self._ready() == 2 * self._options.harnesses)
        self._report()

    def _report_until_done(self, futures: dict[Future[Record], Any]) -> None:
        while wait(futures, REPORT_SECONDS).not_done:
            self._report()

    def _report(self) -> None:
        say(
            f"{self._statuses.total():4} records, {self._unexpected} unexpected, "
            f"{self._ready()} harnesses ready. Server: {footprint([self._server])}. "
            f"Actors: {footprint(ray_cluster.processes_with(b'ray::HarnessActor'))}. "
            f"Harnesses and zygotes: {footprint(ray_cluster.harnesses())}."
        )


def start_node(options: argparse.Namespace, folder: str | None = None) -> Any:
    """The head, if it is given a folder."""
    cores = sorted(os.sched_getaffinity(0))
    half = cores[len(cores) // 2 :] if folder else cores[: len(cores) // 2]
    resources = f"--num-cpus={options.harnesses}", "--num-gpus=0"
    return ray_cluster.Node(*resources, folder=folder, cores=half)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--harnesses", type=int, default=1, help="on each node")
    parser.add_argument("--clients", type=int, default=256)
    parser.add_argument("--right", type=float, default=0.2, help="share of the other four fifths")
    options = parser.parse_args()
    if not ray_cluster.is_isolated():
        if ray_cluster.MARK in os.environ:
            sys.exit("The new network namespace has a route to the outside.")
        sys.exit(subprocess.call(ray_cluster.isolated(sys.executable, *sys.argv)))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        head, other = start_node(options, folder), start_node(options)
        say("Started two nodes.")
        command = support.command("serve", "--executor", "ray", "--ray-address", head.address)
        command += ["--parallelism", str(2 * options.harnesses), "--platform", "cpu"]
        command += ["--languages", "cpp", "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                succeeded = Soak(options, url_of(server), server.pid, other).run()
            finally:
                server.terminate()
    sys.exit(not succeeded)


def url_of(server: subprocess.Popen[str]) -> str:
    """Everything else that the server prints is passed on, so that its pipe never fills."""
    assert server.stderr is not None
    for line in server.stderr:
        say(line.strip())
        if line.startswith("Judging"):
            streams = server.stderr, sys.stderr
            threading.Thread(target=shutil.copyfileobj, args=(*streams, 1), daemon=True).start()
            return line.split()[-1]
    sys.exit("The server did not start.")


if __name__ == "__main__":
    main()
