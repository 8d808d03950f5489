import json
import os
import signal
import sys
from pathlib import Path

import pytest

# Kept between runs, since building the runtime library is the slowest part of the tests.
os.environ.setdefault("KBCTL_CACHE", str(Path(__file__).parent.parent / "build" / "test-cache"))

# The tests start Python hundreds of times, and each start would otherwise compile what it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The first match on PATH wins, so a system's own icpx is still preferred.
os.environ["PATH"] += f"{os.pathsep}{Path(__file__).parent.parent / 'build/tools/sycl/bin'}"

# These need a tool that `make test` does not install, so a test that uses one counts as slow.
OPTIONAL_TOOLS = {"browser", "cann", "cuda_prebuilt", "icpx", "plane", "registry"}


def shares_a_fixture(item):
    used = item._fixtureinfo.name2fixturedefs.values()
    return any(definitions[-1].scope == "module" for definitions in used)


# It must come before the hooks that read these marks.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if OPTIONAL_TOOLS.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        # A file's tests stay on one worker, so that its fixtures are made once. Slow tests that
        # share none go their own ways, or one worker would be left with a whole file at the end.
        stands_alone = item.get_closest_marker("slow") and not shares_a_fixture(item)
        if not (stands_alone or item.get_closest_marker("xdist_group")):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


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
