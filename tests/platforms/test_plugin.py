"""The guide's package, installed as any other would be, adds a platform and a language."""

import os
import shutil
import subprocess
import sys

import pytest
import yaml
from documentation import blocks, documented_commands
from support import ROOT, kbctl

EXAMPLE = ROOT / "examples" / "plugin"
pytestmark = pytest.mark.xdist_group("plugin")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source, target = shutil.copytree(EXAMPLE, folder / "source"), folder / "site-packages"
    install = ["install", "--no-deps", "--no-build-isolation", "--no-index", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", *install, source], check=True, capture_output=True)
    return with_path(target)


def with_path(folder):
    path = [str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(path)}


@pytest.mark.parametrize("protocol", ["strict", pytest.param("paper", marks=pytest.mark.slow)])
def test_a_sweep_uses_it(installed, sweep, protocol):
    right = (EXAMPLE / "responses/demo/toy/relu/0.txt").read_text()
    answers = {"relu": {"right": right, "wrong": right.replace("min=0", "min=0.5")}}

    records = sweep("toy", answers, "--protocol", protocol, platform="toychip", env=installed)

    passed = records["relu", "right"]
    assert (passed["status"], passed["device"]) == ("passed", "Toy 1"), passed["message"]
    assert passed["speedup"] > 0
    assert any("not in pairs" in caveat for caveat in passed["caveats"])
    assert records["relu", "wrong"]["status"] == "wrong_output"


@pytest.mark.slow
def test_the_guides_commands_work(installed, tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLE.parent)
    install, *commands = documented_commands("adding-a-platform.md")

    doctor, sweep = (kbctl(*words[1:], cwd=tmp_path, env=installed) for words in commands)

    assert install == ["pip", "install", f"./{EXAMPLE.relative_to(ROOT)}"]
    assert [line.split()[1] for line in doctor.stdout.splitlines()] == ["ok"] * 15
    assert "1 passed" in sweep.stderr


def test_the_guides_settings_give_a_job_for_the_plugins_device(installed, tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLE.parent)
    (tmp_path / "sweep.yaml").write_text(*blocks("adding-a-platform.md", "yaml"))

    ended = kbctl("sweep", "--config", "sweep.yaml", "--dry-run", cwd=tmp_path, env=installed)

    assert ended.returncode == 0, ended.stderr
    (container,) = next(yaml.safe_load_all(ended.stdout))["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "registry.example.com/kbctl-toy:0.1"
    assert container["resources"]["limits"]["example.com/toychip"] == "1"


def test_the_guide_shows_it_whole():
    guide = (ROOT / "docs" / "adding-a-platform.md").read_text()
    files = ["pyproject.toml", "kbctl_toy/__init__.py", "kbctl_toy/sample.txt"]

    assert all((EXAMPLE / name).read_text() in guide for name in files)


@pytest.mark.parametrize(
    ("target", "cause"),
    [("absent:Chip", "No module named 'absent'"), ("kbharness.platforms.cpu:Cpu", "cpu is taken")],
)
def test_a_broken_plugin_is_named(tmp_path, target, cause):
    info = tmp_path / "broken-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[kbctl.platforms]\nchip = {target}\n")

    ended = kbctl("doctor", "--platform", "chip", env=with_path(tmp_path))

    assert ended.returncode == 2
    assert f"Error: Cannot load the platform plug-in {target}" in ended.stderr
    assert cause in ended.stderr
    assert kbctl("tasks", "show", "relu", env=with_path(tmp_path)).returncode == 0
