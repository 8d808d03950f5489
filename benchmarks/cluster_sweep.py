"""Planning and collection for a large sweep, through a real control plane, with replayed records.

Run .ci/tools/cluster.sh first. Nodes, kubelet and object store are doubles on this machine, and
share its cores with kbctl, so kbctl's own CPU time is the figure that carries over.

usage: python benchmarks/cluster_sweep.py [--candidates 100000] [--nodes 200]
"""

import argparse
import importlib
import itertools
import json
import logging
import os
import random
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kbctl.scheduling.executors.kubernetes import wire
from kbharness.formats.key import Key
from kbharness.formats.record import Findings, Status, Timing
from kbharness.problems.readers import builtin_tasks

TESTS = Path(__file__).parent.parent / "tests"
sys.path.insert(0, str(TESTS))
servers, doubles = map(importlib.import_module, ["cluster.servers", "cluster.kubelet"])

TIMING = Timing(
    candidate_ms=1, baseline_ms=1, speedup=1, speedup_low=1, speedup_high=1, timed_calls=30
)
FINDINGS = Findings(device="replayed", log="a compiler's warning\n" * 20)


def write_responses(folder: Path, count: int) -> None:
    """Answers of the test corpus, each padded with noise so that it does not compress away."""
    answers = itertools.cycle(path.read_text() for path in TESTS.glob("corpus/cases/cuda/*.py"))
    noise, tasks = random.Random(0), list(builtin_tasks())
    for number in range(count):
        sample, task = divmod(number, len(tasks))
        (parent := folder / "model" / "cuda" / tasks[task]).mkdir(parents=True, exist_ok=True)
        (parent / f"{sample}.py").write_text(f"{next(answers)}# {noise.randbytes(1000).hex()}\n")


def replay(container: Any) -> int:
    ticket = json.loads((container.folder / wire.ticket_name(container.index)).read_text())
    with urllib.request.urlopen(ticket["shard"]) as response:
        settings, jobs = wire.unpack_shard(response.read())
    records = [job.record(settings, Status.PASSED, "", FINDINGS, TIMING) for job in jobs]
    container.write(*itertools.starmap(wire.log_line, enumerate([*records, None])))
    return 0


def start_store(cleanup: ExitStack) -> str:
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port := servers.free_port(), verbose=False)
    server.start()
    cleanup.callback(server.stop)
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
        AWS_ACCESS_KEY_ID="benchmark",
        AWS_SECRET_ACCESS_KEY="benchmark",
        AWS_EC2_METADATA_DISABLED="true",
    )
    boto3.client("s3").create_bucket(Bucket="runs")
    return "s3://runs"


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=100_000)
    parser.add_argument("--nodes", type=int, default=200)
    options = parser.parse_args()
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        write_responses(folder / "responses", options.candidates)
        plane = cleanup.enter_context(servers.ControlPlane(folder)).start()
        registry = cleanup.enter_context(servers.Registry(folder)).start()
        registry.push("cuda:1")
        kubelet = cleanup.enter_context(doubles.Kubelet(plane, poll_seconds=1))
        kubelet.behave = replay
        for number in range(options.nodes):
            kubelet.add_node(f"node-{number}", {"nvidia.com/gpu": "1"})
        command = [sys.executable, "-m", "kbctl", "sweep", "--platforms=cuda", "--out=run"]
        command += ["--responses=responses", "--executor=kubernetes", f"--kubeconfig={plane.user}"]
        command += [f"--images=cuda={registry.host}/cuda:1", f"--store={start_store(cleanup)}"]
        command += [f"--parallelism={options.nodes}", "--patience=600"]

        marks = [(time.monotonic(), 0.0)]
        sweep = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        cleanup.callback(sweep.kill)
        for has_job in (True, False):
            while bool(plane.items("namespaces/kbctl/jobs")) != has_job:
                if sweep.poll():
                    sys.exit("The sweep failed.")
                time.sleep(0.2)
            marks.append((time.monotonic(), cpu_seconds(sweep.pid)))
        _, status, usage = os.wait4(sweep.pid, 0)
        marks.append((time.monotonic(), usage.ru_utime + usage.ru_stime))

        with (folder / "run" / "records.jsonl").open() as lines:
            keys = Counter(Key.of(json.loads(line)) for line in lines)
        nodes = {container.node for container in kubelet.containers.values()}
    print(f"exit status {status}; {keys.total()} records for {len(keys)} candidates")
    print(f"{len(kubelet.containers)} pods on {len(nodes)} nodes")
    stages = ("plan, copy, shard, upload", "schedule and collect", "clean up and report")
    for stage, (start, end) in zip(stages, itertools.pairwise(marks), strict=True):
        print(f"{stage}: {end[0] - start[0]:.1f} s, {end[1] - start[1]:.1f} s of kbctl's CPU")
    print(f"kbctl's peak memory: {usage.ru_maxrss / 2**10:.0f} MiB")


if __name__ == "__main__":
    main()
