"""Verdicts an hour on a folder of answers: kbctl against plain_judge.py, one after the other.

    python benchmarks/throughput.py ANSWERS --platform cuda [--task-dir DIR] [--keep DIR]

Both start with no answer built. kbctl's one-time warm-up is timed apart. The baseline builds on
every core first, then judges one answer at a time, with no sandbox.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kbctl.planning.plan import SweepPlan, SweepSelection, plan_sweep
from kbctl.runs.store import Run
from kbharness.common.files import read_text
from kbharness.formats.response import extract

PLAIN_JUDGE = Path(__file__).with_name("plain_judge.py")
PLAIN_TIMEOUTS = {"build": 600, "judge": 180}


def plain(plan: SweepPlan, platform: str, work: Path) -> int:
    """Returns how many answers passed."""
    folders = []
    for number, candidate in enumerate(plan.candidates):
        folder = work / str(number)
        folder.mkdir()
        (folder / "task.py").write_text(plan.tasks[candidate.key.task].source(candidate.key.size))
        (folder / "answer.py").write_text(extract(read_text(candidate.response.path)) or "")
        folders.append(folder)

    def succeeds(stage: str, folder: Path) -> bool:
        variables = {"TORCH_EXTENSIONS_DIR": str(folder), "TRITON_CACHE_DIR": str(folder)}
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = [sys.executable, str(PLAIN_JUDGE), stage, "task.py", "answer.py", platform]
        limited, start = ["timeout", str(PLAIN_TIMEOUTS[stage]), *command], time.monotonic()
        ended = subprocess.run(limited, cwd=folder, env=os.environ | variables, capture_output=True)
        outcome = f"{time.monotonic() - start:.1f} s, status {ended.returncode}\n"
        (folder / f"{stage}.log").write_bytes(outcome.encode() + ended.stdout + ended.stderr)
        return not ended.returncode

    def builds(folder: Path) -> bool:
        return "cpp_extension" not in read_text(folder / "answer.py") or succeeds("build", folder)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        built = list(pool.map(builds, folders))
    return sum(ok and succeeds("judge", folder) for ok, folder in zip(built, folders, strict=True))


def sweep(options: argparse.Namespace, cache: Path, out: Path, *more: str) -> float:
    command = [sys.executable, "-m", "kbctl", "sweep", "--platforms", options.platform, *more]
    command += ["--responses", str(options.answers), "--out", str(out)]
    command += ["--task-dir", str(options.task_dir)] if options.task_dir else []
    start = time.monotonic()
    environment = os.environ | {"KBCTL_CACHE": str(cache)}
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def show(name: str, seconds: float, passed: int, count: int) -> None:
    rate = 3600 * count / seconds
    print(f"{name:9} {seconds:7.1f} s  {rate:6.0f} an hour  {passed} of {count} passed", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", type=Path)
    parser.add_argument("--platform", default="cpu")
    parser.add_argument("--task-dir", type=Path)
    parser.add_argument("--keep", type=Path, help="a new folder for both sides' files and logs")
    options = parser.parse_args()
    plan = plan_sweep(
        options.answers, SweepSelection(platforms=[options.platform], task_dir=options.task_dir)
    )
    count = len(plan.candidates)
    with tempfile.TemporaryDirectory() as folder:
        work = (options.keep or Path(folder)).absolute()
        cache = work / "cache"
        one_task = plan.candidates[0].key.task
        warm_up = sweep(options, cache, work / "warm-up", "--tasks", one_task, "--build-only")
        shutil.rmtree(cache / "builds", ignore_errors=True)
        ours = sweep(options, cache, work / "run")
        passed = sum(row["status"] == "passed" for row in Run(work / "run").rows())
        print(f"warm-up   {warm_up:7.1f} s")
        show("kbctl", ours, passed, count)
        start = time.monotonic()
        passed = plain(plan, options.platform, work)
        theirs = time.monotonic() - start
        show("baseline", theirs, passed, count)
        print(f"ratio     {theirs / ours:7.1f}")


if __name__ == "__main__":
    main()
