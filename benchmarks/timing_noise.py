"""How close to 1.00 the reference comes when it is timed against itself, on tasks drawn at random.

python benchmarks/timing_noise.py --platform cuda [--tasks 100] [--seed 0]
"""

import argparse
import json
import random
import statistics
import subprocess
import sys

from kbharness.problems.readers import builtin_tasks

WITHIN = 0.02


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", required=True)
    parser.add_argument("--tasks", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    tasks = random.Random(options.seed).sample(sorted(builtin_tasks()), options.tasks)
    command = [sys.executable, "-m", "kbctl", "tasks", "audit", "--answers", "reference", "--json"]
    command += ["--platform", options.platform, "--tasks", ",".join(tasks)]
    rows = []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as audit:
        assert audit.stdout
        for row in map(json.loads, audit.stdout):
            if row["speedup"]:
                rows.append(row)
                figures = f"{row['baseline_ms']:9.3f} ms {row['speedup']:.3f}x"
                print(f"{figures} {row['timed_calls']:3} calls  {row['task']}", flush=True)
            else:
                print(f"{row['task']} has no time: {row['message']}", flush=True)
    errors = [abs(row["speedup"] - 1) for row in rows]
    close = sum(error <= WITHIN for error in errors)
    print(f"{close} of {len(tasks)} tasks are within {WITHIN:.0%} of 1.00")
    print(f"median error {statistics.median(errors):.2%}, worst {max(errors):.1%}")
    held = sum(row["speedup_low"] <= 1 <= row["speedup_high"] for row in rows)
    print(f"{held} of {len(rows)} intervals hold 1.00")


if __name__ == "__main__":
    main()
