"""Which paths --allow-read accepts, and how they reach the harness's settings."""

import base64

import pytest
import yaml
from doubles import samples
from doubles.fixtures import no_defaults  # noqa: F401
from typer.testing import CliRunner

from kbctl import Evaluator, UserError
from kbctl.cli.main import app
from kbctl.common.settings import readable_paths
from kbctl.scheduling.executors.kubernetes import wire


def dry_run(folder, *options):
    arguments = [*samples.sweep_arguments(folder, [samples.RIGHT]), "--dry-run", *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def paths_in_pods(folder, *options):
    done = dry_run(folder, "--executor", "kubernetes", *options)
    _, _, shards = yaml.safe_load_all(done.stdout)
    (shard,) = shards["binaryData"].values()
    return wire.unpack_shard(base64.b64decode(shard))[0].allow_read


def test_paths_become_absolute_and_count_once(tmp_path):
    (weights := tmp_path / "weights, v2").mkdir()

    assert readable_paths(["weights, v2/", "~/weights, v2", weights]) == (str(weights),)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent", "no such file"),
        ("", "takes a path"),
        (".", "the run .*secret"),
        ("link", "the run .*secret"),
        ("run/manifest.json", "the run .*secret"),
        ("caches", "the build cache"),
        ("caches/kbctl/builds", "the build cache"),
    ],
)
def test_a_missing_or_revealing_path_is_refused(tmp_path, monkeypatch, path, message):
    monkeypatch.setenv("KBCTL_CACHE", str(tmp_path / "caches/kbctl"))
    (tmp_path / "caches/kbctl/builds").mkdir(parents=True)
    (tmp_path / "run").mkdir()
    (tmp_path / "run/manifest.json").touch()
    (tmp_path / "link").symlink_to("run")

    with pytest.raises(UserError, match=message):
        dry_run(tmp_path, "--allow-read", path)


def test_an_evaluator_checks_its_paths():
    with pytest.raises(UserError, match="no such file"):
        Evaluator(languages=["cpp"], allow_read=["absent"])


def test_on_kubernetes_a_path_is_the_pods(tmp_path):
    assert paths_in_pods(tmp_path, "--allow-read", "/a", "--allow-read", "/b") == ("/a", "/b")
    with pytest.raises(UserError, match="absolute path in the pod"):
        paths_in_pods(tmp_path, "--allow-read", "weights")


@pytest.mark.parametrize(("value", "paths"), [("/a", ("/a",)), ("[/a, '/b,c']", ("/a", "/b,c"))])
def test_sweep_yaml_takes_one_path_or_a_list(tmp_path, value, paths):
    (tmp_path / "sweep.yaml").write_text(f"allow-read: {value}")

    assert paths_in_pods(tmp_path, "--config", "sweep.yaml") == paths
