"""The orchestrator's time and memory for many answers that hold no code, so that nothing is built.

python benchmarks/sweep_overhead.py 1000 10000
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kbharness.problems.readers import builtin_tasks

RESPONSE = "I am afraid that I cannot write this kernel. " * 100
# Its own peak alone: wait4 would report the harness's, which holds torch.
MEASURED = """
import atexit, resource
from kbctl.cli import main
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024))
main()
"""


def main() -> None:
    tasks = list(builtin_tasks())[:100]
    for count in map(int, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                sample, task = divmod(number, len(tasks))
                path = Path(folder, "answers", "model", "cpp", tasks[task], f"{sample}.txt")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(f"{number} {RESPONSE}")
            command = [sys.executable, "-c", MEASURED, "sweep", "--responses", "answers"]
            start = time.monotonic()
            ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
            seconds = time.monotonic() - start
            print(f"{count:7} answers  {seconds:6.1f} s  {ended.stdout.split()[-1]} MB")


if __name__ == "__main__":
    main()
