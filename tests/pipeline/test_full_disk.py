"""A full disk stops a sweep with a message, costs no verdict, and the same command resumes."""

import json
import os
import struct
import subprocess
from pathlib import Path

import pytest
from support import ROOT, command, kbctl

from kbctl.runs.store import Run

EXAMPLES = ROOT / "examples" / "responses"
VERDICTS = {"careful": "passed", "hasty": "wrong_output"}
SWEEP = ("sweep", "--responses", EXAMPLES, "--tasks", "relu", "--out", "run")


@pytest.fixture
def full(tmp_path):
    """Gives variables under which paths that start with `prefix` have no room left.

    The first `room` changes to them still succeed, and so does any of up to `crumb` bytes.
    """
    (folder := tmp_path / "shim").mkdir()
    library, state = folder / "full_disk.so", folder / "state"
    source = Path(__file__).with_name("full_disk.c")
    places = (f'-DLIBRARY="{library}"', f'-DSTATE="{state}"')
    subprocess.run(["cc", "-shared", "-fPIC", *places, source, "-o", library, "-ldl"], check=True)

    def variables(prefix, room=0, crumb=0):
        setting = struct.pack("ll", room, crumb) + os.fsencode(tmp_path / prefix)
        state.write_bytes(setting.ljust(4096, b"\0"))
        # The sandbox may read what is on the library path.
        path = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
        return os.environ | {"LD_PRELOAD": str(library), "LD_LIBRARY_PATH": path}

    return variables


def verdicts(folder):
    rows = Run(folder / "run").rows()
    return {row["model"]: row["status"] for row in rows if row["status"] != "unjudged"}


def assert_stopped(ended, where):
    assert ended.returncode == 2, ended.stderr
    assert "No space left on device" in ended.stderr
    assert where in ended.stderr
    assert "Traceback" not in ended.stderr


@pytest.mark.slow
def test_a_sweep_gets_past_each_place_where_it_was_stopped(tmp_path, full):
    places = [
        ("run", 0, "run"),
        ("run/.partial", 2, "run/manifest.json"),
        ("run/tasks/small/relu.py", 2, "run/tasks/small/relu.py"),
        ("run/responses/hasty/cpp/relu/0.md", 2, "run/responses/hasty/cpp/relu/0.md"),
        # Room to make the file, for one record, and for half of the next.
        ("run/records.jsonl", 3, "run/records.jsonl"),
    ]
    for prefix, room, where in places:
        assert_stopped(kbctl(*SWEEP, cwd=tmp_path, env=full(prefix, room)), where)
    kept = (tmp_path / "run/records.jsonl").read_text()

    no_page = kbctl(*SWEEP, cwd=tmp_path, env=full("run/.partial", crumb=10_000))
    resumed = kbctl(*SWEEP, cwd=tmp_path)

    assert json.loads(kept)["model"] in VERDICTS
    assert_stopped(no_page, "run/report.html")
    assert "careful" in no_page.stdout
    assert resumed.returncode == 0
    assert verdicts(tmp_path) == VERDICTS
    assert (tmp_path / "run/records.jsonl").read_text().startswith(kept)
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == [
        *(".lock", "manifest.json", "records.jsonl", "report.html", "responses", "tasks")
    ]
    copy = Path("hasty/cpp/relu/0.md")
    assert (tmp_path / "run/responses" / copy).read_bytes() == (EXAMPLES / copy).read_bytes()


def test_a_cache_that_cannot_be_made_costs_no_verdict(tmp_path, full):
    variables = full("cache") | {"KBCTL_CACHE": str(tmp_path / "cache")}

    assert_stopped(kbctl(*SWEEP, cwd=tmp_path, env=variables), "cache folder")
    assert verdicts(tmp_path) == {}


@pytest.mark.parametrize(
    ("folder", "crumb"), [("scratch", 100), ("scratch", 100_000), ("cache", 100)]
)
@pytest.mark.slow
def test_a_build_without_room_costs_no_verdict(tmp_path, full, folder, crumb):
    for name in ("scratch", "cache"):
        (tmp_path / name).mkdir()
    (kits := Path(os.environ["KBCTL_CACHE"], "kits")).mkdir(parents=True, exist_ok=True)
    (tmp_path / "cache/kits").symlink_to(kits)
    places = {"TMPDIR": str(tmp_path / "scratch"), "KBCTL_CACHE": str(tmp_path / "cache")}

    stopped = kbctl(*SWEEP, cwd=tmp_path, env=full(folder, crumb=crumb) | places)

    assert_stopped(stopped, str(tmp_path / folder))
    assert verdicts(tmp_path) == {}
    assert kbctl(*SWEEP, cwd=tmp_path).returncode == 0
    assert verdicts(tmp_path) == VERDICTS


@pytest.mark.parametrize("streams", [["stdout"], ["stdout", "stderr"]])
def test_output_to_a_full_disk_is_an_error(streams):
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with open("/dev/full", "w") as disk:
        ended = subprocess.run(
            command("tasks", "show", "relu"), env=buffered, **dict.fromkeys(streams, disk)
        )

    assert ended.returncode == 2
