"""sweep.yaml, and --dry-run. Neither needs a cluster."""

import base64

import pytest
import yaml
from doubles import samples
from doubles.fixtures import no_defaults  # noqa: F401
from support import kbctl
from typer.testing import CliRunner

from kbctl.cli.main import app
from kbctl.scheduling.executors.kubernetes import wire
from kbharness.errors import UserError

LAUGHS = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30)
)


def test_a_dry_run_prints_the_manifests_of_the_file_with_flags_winning(tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    samples.sweep_arguments(folder, [samples.RIGHT] * 5)
    text = """\
        responses: responses
        task-dir: tasks
        platforms: [cpu, cuda]
        executor: kubernetes
        namespace: from-file
        protocol: paper
        tolerance: 1e-4
        parallelism: 2
        registry: a.example/kbctl
        images: {cpu: "b.example/mine:1"}
        scheduling:
          cuda:
            parallelism: 3
            node_selector: {nvidia.com/gpu.product: H100}
    """
    (folder / "sweep.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")

    done = kbctl("sweep", "--namespace", "flag", "--config", folder / "sweep.yaml", "--dry-run")

    assert done.returncode == 0, done.stderr
    cpu, _, _, cuda, _, cuda_shards = documents = list(yaml.safe_load_all(done.stdout))
    assert {item["metadata"]["namespace"] for item in documents} == {"flag"}
    assert [job["spec"]["parallelism"] for job in (cpu, cuda)] == [2, 3]
    assert cpu["spec"]["template"]["spec"]["containers"][0]["image"] == "b.example/mine:1"
    pod = cuda["spec"]["template"]["spec"]
    assert pod["nodeSelector"] == {"nvidia.com/gpu.product": "H100"}
    assert pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    shards = [wire.unpack_shard(base64.b64decode(x)) for x in cuda_shards["binaryData"].values()]
    assert {settings.tolerance for settings, _ in shards} == {1e-4}
    assert sorted(job.key.sample for _, jobs in shards for job in jobs) == list(range(5))
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("platfroms: [cpu]", "Did you mean platforms"),
        ("scheduling: {cdua: {}}", "Did you mean cuda"),
        ("scheduling: {cuda: {node_selecter: {}}}", "Did you mean node_selector"),
        ("scheduling: {cuda: {cpu: many}}", r"scheduling\.cuda\.cpu"),
        ("scheduling: {cuda: {parallelism: 0}}", "parallelism must be at least 1"),
        ("scheduling: {cuda: {memory: 16GB}}", "such as 16Gi"),
        ("scheduling: [cuda]", "must hold keys and values"),
        ("docker: {tpu: {priviliged: true}}", "Did you mean privileged"),
        ("images: {cdua: x}", "Did you mean cuda"),
        ("timeout: -1", "timeout: must be above 0"),
        ("protocol: loose", "strict"),
        ("namespace: [a, b]", "takes one value"),
        ("size: small\nsize: full", "line 2: size is set twice"),
        ("- cpu", "must hold keys and values"),
        ("tasks: [relu", "not valid YAML"),
        ("tasks: !!python/name:os.getcwd", "not valid YAML"),
        ("tasks: &self [*self]", "once aliases are expanded"),
        pytest.param(LAUGHS, "once aliases are expanded", id="aliases"),
        pytest.param("[" * 1000, "nested too deeply", id="deep"),
        pytest.param("#" * 2**21, "over the limit", id="huge"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "sweep.yaml").write_text(text)
    arguments = [*samples.sweep_arguments(tmp_path, [samples.RIGHT]), "--config", "sweep.yaml"]
    with pytest.raises(UserError, match=message):
        CliRunner().invoke(app, [*map(str, arguments), "--dry-run"], catch_exceptions=False)
