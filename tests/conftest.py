import json
import os
import signal
from pathlib import Path

import pytest

# Kept between runs, since building the runtime library is the slowest part of the tests.
os.environ.setdefault("KBCTL_CACHE", str(Path(__file__).parent.parent / "build" / "test-cache"))

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The first match on PATH wins, so a system's own icpx is still preferred.
os.environ["PATH"] += f"{os.pathsep}{Path(__file__).parent.parent / 'build/tools/sycl/bin'}"


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """Sweeps {task: {model: answer}} through the command, and gives records by (task, model)."""

    from support import kbctl

    def run(language, answers, *options, platform="cpu", env=None):
        folder = tmp_path_factory.mktemp("sweep")
        for task, by_model in answers.items():
            for model, text in by_model.items():
                path = folder / "responses" / model / language / task / "0.txt"
                path.parent.mkdir(parents=True)
                path.write_text(text)
        places = ("--responses", folder / "responses", "--out", folder / "run")
        ended = kbctl("sweep", "--platforms", platform, *places, *options, env=env)
        # 3 says that some answer is unjudged, which a test may expect.
        assert ended.returncode in (0, 3), ended.stderr
        records = map(json.loads, (folder / "run/records.jsonl").read_text().splitlines())
        return {(record["task"], record["model"]): record for record in records}

    return run
