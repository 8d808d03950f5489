"""Sends many tasks through `kbctl serve` and two real Ray nodes, one of which dies and returns.

    python benchmarks/rewards/ray_soak.py --requests 5000 --tasks 200

A fifth of the requests have a task or an answer that crashes, hangs or is malformed. The script
runs itself again in a network namespace of its own, so that Ray reaches nothing.
"""

import argparse
import importlib
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import requests

from kbctl import Answer, Client, Status

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))
ray_cluster, support = map(importlib.import_module, ["doubles.ray_cluster", "support"])

RIGHT = (ROOT / "examples/responses/careful/cpp/relu/0.md").read_text()
WRONG, RELU = support.answer("return -x"), "return torch.relu(x)"
# The body of the task's forward, the response, and the verdict that they must get.
SOUND = [
    (RELU, RIGHT, Status.PASSED),
    (RELU, WRONG, Status.WRONG_OUTPUT),
    (RELU, support.answer("return x.nope"), Status.RUNTIME_ERROR),
    (RELU, "I would write a __global__ kernel.", Status.NO_CODE),
]
FAULTY = [
    (RELU, support.answer("os.abort()"), Status.RUNTIME_ERROR),
    (RELU, support.answer("time.sleep(999)"), Status.TIMED_OUT),
    (RELU, "class ModelNew(nn.Module: \ud800", Status.BUILD_FAILED),
    ("os.abort()", WRONG, Status.UNJUDGED),
    ("time.sleep(999)", WRONG, Status.UNJUDGED),
    ("return (", WRONG, Status.UNJUDGED),
]
ROUNDS = 5


def cases(options: argparse.Namespace) -> list[tuple[Answer, Status]]:
    """The samples of one task follow each other, as they do in a trainer's batch."""
    chance, made = random.Random(0), []
    for number in range(options.requests):
        forward, response, status = chance.choice(SOUND if number % 5 else FAULTY)
        inputs = f"torch.rand(8, {33 + number * options.tasks // options.requests})"
        answer = Answer(
            response=response,
            task_source="import os, time\n" + support.task(forward, inputs),
            id=str(number),
            deadline=options.deadline if "sleep" in forward + response else None,
        )
        made.append((answer, status))
    return made


def footprint(processes: list[int]) -> str:
    pages = descriptors = 0
    for pid in processes:
        with suppress(OSError):
            pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            descriptors += len(os.listdir(f"/proc/{pid}/fd"))
    return f"{pages * os.sysconf('SC_PAGE_SIZE') >> 20} MB, {descriptors} descriptors"


def soak(options: argparse.Namespace, url: str, server: int) -> bool:
    def await_both_nodes() -> None:
        support.eventually(lambda: requests.get(f"{url}/healthz").json()["devices"] == 2)

    node, todo, start = ray_cluster.Node("--num-cpus=1"), cases(options), time.monotonic()
    statuses, unexpected = Counter[str](), 0
    with Client(url, concurrency=64) as client:
        for index in range(ROUNDS):
            await_both_nodes()
            part = todo[index * len(todo) // ROUNDS : (index + 1) * len(todo) // ROUNDS]
            for count, (at, record) in enumerate(client.as_completed(one for one, _ in part)):
                statuses[record.status.value] += 1
                if record.status is not part[at][1]:
                    unexpected += 1
                    print(f"Expected {part[at][1]}, not {record.status}: {record.message}")
                if (index, count) == (1, len(part) // 4):
                    node.kill()
                    node = ray_cluster.Node("--num-cpus=1")
                    print("Killed one node, and started it again.")
            await_both_nodes()
            time.sleep(2)
            harnesses = ray_cluster.harnesses()
            print(
                f"{statuses.total():5} records. Server: {footprint([server])}. "
                f"{len(harnesses)} harness processes: {footprint(harnesses)}.",
                flush=True,
            )
    metrics = requests.get(f"{url}/metrics").text.splitlines()
    given = sum(float(line.split()[-1]) for line in metrics if line.startswith("kbctl_verdicts_t"))
    print(f"{dict(statuses)} in {time.monotonic() - start:.0f} s.")
    print(f"The server gave {given:.0f} records for {len(todo)} requests, {unexpected} unexpected.")
    return given == statuses.total() == len(todo) and not unexpected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--deadline", type=float, default=3, help="for the requests that hang")
    options = parser.parse_args()
    if not ray_cluster.is_isolated():
        sys.exit(subprocess.call(ray_cluster.isolated(sys.executable, *sys.argv)))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        head = ray_cluster.Node("--num-cpus=1", folder=folder)
        command = support.command("serve", "--executor", "ray", "--ray-address", head.address)
        command += ["--languages", "cpp", "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            assert server.stderr is not None
            try:
                url = next(line for line in server.stderr if line.startswith("Judging")).split()[-1]
                succeeded = soak(options, url, server.pid)
            finally:
                server.terminate()
    sys.exit(not succeeded)


if __name__ == "__main__":
    main()
