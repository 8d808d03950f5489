"""Starts `kbctl serve` on a loopback port, and measures it.

    python benchmarks/serve_load.py latency --platform cuda --languages cuda,triton
    python benchmarks/serve_load.py clients --seconds 60    # 64 clients, and then one sweep
    python benchmarks/serve_load.py soak --requests 2000    # a fifth crash or hang

Each answer is a ReLU from the test corpus, changed so that no build is cached. Several measures may
share one server. `clients` and `soak` use the last of the languages.
"""

import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kbctl import Answer, Client
from kbharness.sandbox.host import children

CORPUS = Path(__file__).parent.parent / "tests" / "corpus"
ANSWERS = {"cpp": "relu_loop", "cuda": "relu_grid_stride", "triton": "relu_plain"}
KBCTL = [sys.executable, "-m", "kbctl"]
TORCH_ONLY = "import os\nclass ModelNew(nn.Module):\n    def forward(self, x):\n        {}\n"
CLIENTS, SAMPLES_PER_TASK = 64, 8
# More than a device judges in a second, so that the work outlasts the measurement.
MOST_PER_SECOND = 20


def new_answer(language: str) -> str:
    code = (CORPUS / "cases" / language / f"{ANSWERS[language]}.py").read_text()
    return re.sub(r"relu_(kernel|forward)", rf"\g<0>_{uuid.uuid4().hex}", code)


def task_source(options: argparse.Namespace, number: int = 0) -> str:
    """Each number gives another shape."""
    # On the host, a task that would keep a GPU busy for microseconds takes all the time.
    rows = (15 if options.platform == "cpu" else 2047) + number
    return (CORPUS / "tasks" / "relu.py").read_text().replace("rows = 2047", f"rows = {rows}")


@contextmanager
def serving(options: argparse.Namespace, work: Path) -> Iterator[tuple[int, Client]]:
    """The process of a server that has judged an answer in each language, and a client of it."""
    command = [*KBCTL, "serve", "--port", "0", "--platform", options.platform]
    command += ["--languages", ",".join(options.languages), "--task-dir", str(work / "tasks")]
    command += ["--timeout", "1"] * ("soak" in options.measures)
    (work / "tasks").mkdir()
    (work / "tasks" / "relu.py").write_text(task_source(options))
    environment = os.environ | {"TMPDIR": str(work), "KBCTL_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        assert server.stderr is not None
        try:
            url = next(line for line in server.stderr if line.startswith("Judging")).split()[-1]
            client = Client(url, concurrency=CLIENTS)
            list(client.as_completed(Answer("relu", new_answer(one)) for one in options.languages))
            yield server.pid, client
            client.close(wait=False)
        finally:
            # On SIGTERM it would first judge all that is still waiting.
            server.kill()


def latency(options: argparse.Namespace, client: Client) -> None:
    for language in options.languages:
        times, statuses = [], Counter[str]()
        for _ in range(options.requests):
            start = time.monotonic()
            statuses[client.evaluate("relu", new_answer(language)).status.value] += 1
            times.append(time.monotonic() - start)
        median, worst = statistics.median(times), max(times)
        print(f"{language}: median {median:.2f} s, worst {worst:.2f} s, {dict(statuses)}")


def batch(options: argparse.Namespace) -> Iterator[tuple[int, str]]:
    """Each answer with the number of its task. A trainer sends the samples of a task together."""
    for number in range(CLIENTS + MOST_PER_SECOND * options.seconds):
        yield number // SAMPLES_PER_TASK, new_answer(options.languages[-1])


def rate(name: str, seconds: int, statuses_so_far: Callable[[], list[str]]) -> float:
    """Verdicts a second from the first verdict on, so that starting does not count."""
    times: list[float] = []
    while not times or time.monotonic() < times[0] + seconds:
        statuses = statuses_so_far()
        times += [time.monotonic()] * (len(statuses) - len(times))
        time.sleep(0.05)
    found = (len(times) - times.count(times[0])) / (times[-1] - times[0])
    print(f"{name}: {found:.2f} verdicts a second, {dict(Counter(statuses))}")
    print("  at", " ".join(f"{moment - times[0]:.1f}" for moment in times))
    return found


def clients_rate(options: argparse.Namespace, client: Client) -> float:
    futures = client.submit_many(
        Answer(response=answer, task_source=task_source(options, number))
        for number, answer in batch(options)
    )
    return rate(
        f"{CLIENTS} clients with sent tasks",
        options.seconds,
        lambda: [future.result().status.value for future in futures if future.done()],
    )


def sweep_rate(options: argparse.Namespace, work: Path) -> float:
    for sample, (number, answer) in enumerate(batch(options)):
        folder = work / "answers" / "model" / options.languages[-1] / f"relu_{number}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{sample % SAMPLES_PER_TASK}.py").write_text(answer)
        (work / "tasks" / f"{folder.name}.py").write_text(task_source(options, number))
    command = [*KBCTL, "sweep", "--platforms", options.platform, "--responses", "answers"]
    command += ["--task-dir", "tasks", "--out", "run"]
    records = work / "run" / "records.jsonl"

    def statuses() -> list[str]:
        assert sweep.poll() is None, "The sweep has ended."
        lines = records.read_text().split("\n")[:-1] if records.exists() else []
        return [json.loads(line)["status"] for line in lines]

    with subprocess.Popen(command, cwd=work, stdout=subprocess.DEVNULL) as sweep:
        try:
            return rate("A sweep", options.seconds, statuses)
        finally:
            sweep.send_signal(signal.SIGTERM)


def soak(options: argparse.Namespace, client: Client, server: int, work: Path) -> None:
    faults = ["os.abort()", "os._exit(0)", "os.kill(os.getpid(), 11)", "while True: pass"]
    right = new_answer(options.languages[-1])
    others = [right, TORCH_ONLY.format("return -x"), TORCH_ONLY.format("return x.nope"), "no code"]
    mix = [Answer("relu", text) for text in [*map(TORCH_ONLY.format, faults), *others * 4]]
    statuses = Counter[str]()
    for _ in range(5):
        judged = client.as_completed(mix * (options.requests // 5 // len(mix)))
        statuses.update(record.status.value for _, record in judged)
        time.sleep(1)
        print(f"{statuses.total():5} answered  {footprint(server, work)}", flush=True)
    print(dict(statuses))


def footprint(server: int, work: Path) -> str:
    family = [server]
    for pid in family:
        family += children(pid)
    pages = descriptors = 0
    for pid in family:
        with suppress(OSError):
            pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            descriptors += len(os.listdir(f"/proc/{pid}/fd"))
    megabytes, files = pages * os.sysconf("SC_PAGE_SIZE") >> 20, len(list(work.rglob("*")))
    return f"{megabytes} MB, {descriptors} descriptors, {len(family)} processes, {files} files"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="+", choices=["latency", "clients", "soak"])
    parser.add_argument("--platform", default="cpu")
    parser.add_argument("--languages", type=lambda text: text.split(","), default=["cpp"])
    parser.add_argument("--requests", type=int, default=5, help="for latency and soak")
    parser.add_argument("--seconds", type=int, default=60, help="for each side of clients")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with serving(options, work := Path(folder)) as (server, client):
            if "latency" in options.measures:
                latency(options, client)
            if "soak" in options.measures:
                soak(options, client, server, work)
            served = clients_rate(options, client) if "clients" in options.measures else None
        if served:
            print(f"The clients get {served / sweep_rate(options, work):.0%} of a sweep's rate.")


if __name__ == "__main__":
    main()
