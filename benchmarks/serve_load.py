"""Starts `kbctl serve` on a loopback port, and measures it.

    python benchmarks/serve_load.py latency --platform cuda --language cuda
    python benchmarks/serve_load.py clients --requests 128     # 64 clients against one sweep
    python benchmarks/serve_load.py clients --sent-tasks 16    # the same, with tasks in requests
    python benchmarks/serve_load.py soak --requests 2000       # a fifth crash or hang

Each answer is a ReLU from the test corpus, changed so that no build is cached.
"""

import argparse
import http.client
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from kbharness.sandbox.host import children

CORPUS = Path(__file__).parent.parent / "tests" / "corpus"
ANSWERS = {"cpp": "relu_loop", "cuda": "relu_grid_stride", "triton": "relu_plain"}
KBCTL = [sys.executable, "-m", "kbctl"]
TORCH_ONLY = "import os\nclass ModelNew(nn.Module):\n    def forward(self, x):\n        {}\n"

Post = Callable[[str], str]


def new_answer(language: str) -> str:
    code = (CORPUS / "cases" / language / f"{ANSWERS[language]}.py").read_text()
    return re.sub(r"relu_(kernel|forward)", rf"\g<0>_{uuid.uuid4().hex}", code)


@contextmanager
def serving(options: argparse.Namespace, work: Path, *more: str) -> Iterator[tuple[int, Post]]:
    command = [*KBCTL, "serve", "--port", "0", "--platform", options.platform, *more]
    command += ["--languages", options.language, "--task-dir", str(work / "tasks")]
    environment = os.environ | {"TMPDIR": str(work), "KBCTL_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        assert server.stderr is not None
        port = int(server.stderr.readline().rpartition(":")[2])

        source, numbers = (work / "tasks" / "relu.py").read_text(), itertools.count()

        def post(response: str) -> str:
            # A trainer sends the samples of one task together.
            which = next(numbers) * options.sent_tasks // options.requests
            task = {"task_source": f"{source}# {which}"} if options.sent_tasks else {"task": "relu"}
            body = json.dumps(task | {"response": response})
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=900)) as connection:
                connection.request(
                    "POST", "/v1/evaluate", body, {"Content-Type": "application/json"}
                )
                reply = connection.getresponse()
                return str(json.load(reply).get("status", reply.status))

        try:
            post(new_answer(options.language))
            yield server.pid, post
        finally:
            server.terminate()


def latency(options: argparse.Namespace, work: Path) -> None:
    with serving(options, work) as (_, post):
        times, statuses = [], Counter[str]()
        for _ in range(options.requests):
            start = time.monotonic()
            statuses[post(new_answer(options.language))] += 1
            times.append(time.monotonic() - start)
    median, worst = statistics.median(times), max(times)
    print(f"{options.language}: median {median:.2f} s, worst {worst:.2f} s, {dict(statuses)}")


def clients(options: argparse.Namespace, work: Path) -> None:
    with serving(options, work) as (_, post), ThreadPoolExecutor(64) as pool:
        start = time.monotonic()
        statuses = Counter(
            pool.map(post, [new_answer(options.language) for _ in range(options.requests)])
        )
        print(f"serve {time.monotonic() - start:.1f} s, {dict(statuses)}")
    starting = sweep_seconds(options, work / "empty", ["no code"])
    answers = [new_answer(options.language) for _ in range(options.requests)]
    seconds = sweep_seconds(options, work / "answers", answers)
    print(f"sweep {seconds - starting:.1f} s, and {starting:.1f} s to start and stop")


def sweep_seconds(options: argparse.Namespace, responses: Path, answers: list[str]) -> float:
    folder = responses / "model" / options.language / "relu"
    folder.mkdir(parents=True)
    for sample, answer in enumerate(answers):
        (folder / f"{sample}.py").write_text(answer)
    command = [*KBCTL, "sweep", "--platforms", options.platform, "--responses", responses.name]
    command += ["--task-dir", "tasks", "--out", f"{responses.name}-run"]
    start = time.monotonic()
    subprocess.run(command, cwd=responses.parent, check=True, capture_output=True)
    return time.monotonic() - start


def soak(options: argparse.Namespace, work: Path) -> None:
    faults = ["os.abort()", "os._exit(0)", "os.kill(os.getpid(), 11)", "while True: pass"]
    right = new_answer(options.language)
    others = [right, TORCH_ONLY.format("return -x"), TORCH_ONLY.format("return x.nope"), "no code"]
    mix = [*map(TORCH_ONLY.format, faults), *others * 4]
    statuses = Counter[str]()
    with serving(options, work, "--timeout", "1") as (pid, post), ThreadPoolExecutor(16) as pool:
        for _ in range(5):
            statuses.update(pool.map(post, mix * (options.requests // 5 // len(mix))))
            time.sleep(1)
            print(f"{statuses.total():5} answered  {footprint(pid, work)}", flush=True)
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
    modes = {"latency": latency, "clients": clients, "soak": soak}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("--platform", default="cpu")
    parser.add_argument("--language", default="cpp", choices=ANSWERS)
    parser.add_argument("--requests", type=int, default=5)
    parser.add_argument("--sent-tasks", type=int, default=0, help="how many different ones")
    options = parser.parse_args()
    task = (CORPUS / "tasks" / "relu.py").read_text()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tasks").mkdir()
        # On the host, a task that would keep a GPU busy for microseconds takes all the time.
        small = task.replace("rows = 2047", "rows = 15") if options.platform == "cpu" else task
        Path(folder, "tasks", "relu.py").write_text(small)
        modes[options.mode](options, Path(folder))


if __name__ == "__main__":
    main()
