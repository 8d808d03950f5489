"""Triton on the platforms whose vendors have ported it, as far as that can go without them."""

import subprocess
import sys

import pytest

from kbctl.generation.prompts.strategies import Prompter, find_strategy
from kbctl.planning import catalog, language_detection
from kbctl.planning.plan import SweepSelection, plan_sweep
from kbharness.errors import UserError
from kbharness.languages import LANGUAGES
from kbharness.platforms import PLATFORMS

# Triton's compiler for NVIDIA stands in for the vendor's, and a double for the driver.
SCRIPT = """
import contextlib, importlib, types, torch, triton, triton.language as tl
from kbharness.compat import triton as internals
from kbharness.languages import LANGUAGES, Session

events = []
class Driver(internals._AbsentGpu):
    utils = types.SimpleNamespace(
        load_binary=lambda *_: (1, 1, 0, 0, 1024),
        get_device_properties=lambda _: {"max_shared_mem": 2**20},
    )
    def launcher_cls(self, *_):
        events.append("launcher")
        return lambda *_: events.append("launch")
def create():
    events.append("driver")
    return Driver((9, 0), "cpu")
importlib.import_module("triton.runtime.driver")._create_driver = create

@contextlib.contextmanager
def compiling(**_):
    events.append("[")
    yield
    events.append("]")

session = Session(False, False, "", compiling, None, is_ported=True)
LANGUAGES["triton"].install(session)

@triton.jit
def kernel(x):
    tl.store(x, 1.0)

x = torch.zeros(1)
compiled = kernel[(1,)](x)
for knock_out in (False, True):
    session.watcher = types.SimpleNamespace(
        knock_out=knock_out, enter_own=events.append, exit_own=lambda: events.append("end")
    )
    kernel[(1,)](x)
    # As Ascend's libentry launches.
    compiled[(1, 1, 1)](x)
print(*events)
"""


@pytest.mark.slow
def test_host_builds_count_as_builds_and_every_launch_is_seen_and_can_be_skipped(tmp_path):
    pytest.importorskip("triton")
    (script := tmp_path / "script.py").write_text(SCRIPT)
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True)

    first, seen, skipped = "[ driver ] [ ] [ launcher ] launch", " kernel launch end", " kernel end"
    assert ended.stdout.strip() == first + 2 * seen + 2 * skipped, ended.stderr


def test_multikernelbenchs_folders_go_to_the_platforms_that_they_were_written_for(tmp_path):
    for language in ("triton", "triton_ascend"):
        (folder := tmp_path / language / "add_shot/0.0-1.0/m/run0").mkdir(parents=True)
        (folder / "relu.txt").write_text(language)

    def planned(*platforms, languages=()):
        selection = SweepSelection(platforms=list(platforms), languages=list(languages))
        plan = plan_sweep(tmp_path, selection)
        assert {one.key.language for one in plan.candidates} == {"triton"}
        return {one.key.platform: one.response.text() for one in plan.candidates}, plan.skipped

    usual = {"cuda": "triton", "ascend": "triton_ascend"}
    assert planned("cuda", "ascend", "intel") == (usual, [])
    assert planned(*usual, "intel", languages=["triton"]) == (usual | {"intel": "triton"}, [])
    assert "written for ascend" in planned("cpu")[1][0]
    assert "only with --languages triton" in planned("ascend")[1][0]


@pytest.mark.parametrize(("platform", "package"), [("ascend", "-ascend"), ("intel", "-xpu")])
def test_a_missing_back_end_is_named_and_its_device_is_not_chosen(platform, package, monkeypatch):
    monkeypatch.setattr(PLATFORMS[platform], "devices", lambda: [{}])
    with pytest.raises(UserError, match=f"triton{package}"):
        LANGUAGES["triton"].require_on(platform)
    assert language_detection.choose("", None, "triton")[0].name != platform
    assert language_detection.choose("", platform, None)[1].name != "triton"


def test_the_prompt_names_the_platforms_device():
    prompter, task = Prompter(find_strategy("add_shot")), catalog.find("relu")
    for platform, words in {"ascend": "Ascend NPU", "intel": "Intel GPU", "cpu": "NVIDIA"}.items():
        assert words in prompter.first(task, "triton", "full", PLATFORMS[platform])
