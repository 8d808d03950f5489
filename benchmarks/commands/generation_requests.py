"""Time for `kbctl generate` to send 3,000 requests to a local server that answers at once."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from doubles.model_server import says, serving  # type: ignore[import-not-found]

from kbctl.generation.prompts.examples import example


def main() -> None:
    with serving() as server, tempfile.TemporaryDirectory() as folder:
        server.answer = lambda request: says(example("cuda").answer)
        words = ["--models", "a,b", "--languages", "cuda", "--samples", "5", "--out", folder]
        environment = os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": ""}
        start = time.monotonic()
        subprocess.run(
            [sys.executable, "-m", "kbctl", "generate", *words], env=environment, check=True
        )
        seconds, usage = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        answers = len(list(Path(folder).rglob("*.txt")))
        print(
            f"{len(server.requests):,} requests, {answers:,} answers: {seconds:.1f} s, "
            f"{usage.ru_utime + usage.ru_stime:.1f} CPU-s"
        )


if __name__ == "__main__":
    main()
