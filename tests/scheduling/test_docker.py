"""The real Docker SDK against a double of the engine."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from doubles import samples
from doubles.servers import eventually
from support import SETTINGS, job, kbctl

from kbctl.common.config import Config
from kbctl.images.facts import facts
from kbctl.scheduling.executors import Workload
from kbctl.scheduling.executors.docker import Docker
from kbctl.scheduling.executors.placement import Placement
from kbctl.scheduling.queue import judge_all
from kbharness.errors import UserError
from kbharness.platforms import intel

DIGEST = f"sha256:{'a' * 64}"
# Stands in for the harness where a test is only about the container.
READS_ITS_INPUT = ["-c", "import sys; sys.stdin.read()"]
REFUSES = ["-c", 'import sys; print(\'{"error": "no"}\', flush=True); sys.stdin.read()']


def created(engine, platform, **needs):
    """The `create` requests for a platform whose host has been described by `needs`."""
    engine.command = REFUSES
    executor = Docker(Placement(config=Config(values={"docker": {platform: needs}})))
    jobs = [job(f"m{number}", samples.TASK, samples.RIGHT) for number in range(4)]
    with pytest.raises(UserError, match=r"^no$"):
        list(judge_all(executor, Workload(platform, ["cpp"], SETTINGS, DIGEST), jobs))
    assert all(container.is_removed for container in engine.containers)
    return [container.body for container in engine.containers]


def test_a_container_is_confined_and_holds_no_secret(engine):
    (body,) = created(engine, "cpu")
    host = body["HostConfig"]

    assert (body["Image"], body["User"], body["StdinOnce"]) == (DIGEST, "1000:1000", True)
    assert (host["NetworkMode"], host["CapDrop"]) == ("none", ["ALL"])
    assert host["ReadonlyRootfs"] and host["AutoRemove"] and not host.get("Privileged")
    assert host["SecurityOpt"] == ["no-new-privileges"]
    assert 0 < host["Memory"] == host["MemorySwap"] and host["PidsLimit"] > 0
    assert not (host.get("Binds") or host.get("Devices") or body["Env"])
    assert SETTINGS.secret not in str(body)


def test_without_landlock_the_harness_may_run_answers_as_separate_users(engine):
    engine.probe_command = ["-c", "print(False)"]

    (body,) = created(engine, "cpu")

    assert (body["User"], body["Env"]) == ("0:0", ["KBCTL_SEPARATE_USERS=1"])
    assert body["HostConfig"]["CapDrop"] == ["ALL"]
    assert {"SETUID", "KILL"} <= set(body["HostConfig"]["CapAdd"])
    assert all(container.is_removed for container in engine.created)


@pytest.mark.parametrize(
    ("stated", "by_driver", "expected"),
    [
        ("2, 0", [], ["2", "0"]),
        ("2", ["GPU-c"], ["GPU-c"]),
        ("1,-1,0", [], ["1"]),
        ("MIG-a,MIG-b", ["MIG-a"], ["MIG-a", "MIG-b"]),
    ],
)
def test_only_the_visible_gpus_are_taken(engine, monkeypatch, stated, by_driver, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", stated)
    monkeypatch.setattr("kbharness.platforms.cuda.driver.visible_devices", lambda: by_driver)

    hosts = [body["HostConfig"] for body in created(engine, "cuda")]

    assert [host["DeviceRequests"][0]["DeviceIDs"][0] for host in hosts] == expected


def test_each_gpu_gets_a_container_through_the_nvidia_driver(engine):
    hosts = [body["HostConfig"] for body in created(engine, "cuda", devices=[0, "MIG-a"])]

    asked = [(r["Driver"], r["DeviceIDs"]) for host in hosts for r in host["DeviceRequests"]]
    assert asked == [("nvidia", ["0"]), ("nvidia", ["MIG-a"])]
    first, second = (set(host["CpusetCpus"].split(",")) for host in hosts)
    assert first.isdisjoint(second) or len(os.sched_getaffinity(0)) == 1


@pytest.mark.parametrize(
    ("platform", "on_host", "of_second"),
    [
        ("intel", "dri/card0 dri/renderD128 dri/renderD129 dri/renderD130", "dri/renderD130"),
        (
            "ascend",
            "davinci2 davinci10 davinci_manager devmm_svm hisi_hdc",
            "davinci10 davinci_manager devmm_svm hisi_hdc",
        ),
        ("tpu", "vfio/0 vfio/1 vfio/vfio", "vfio/0 vfio/1 vfio/vfio"),
    ],
)
def test_each_vendors_device_files_are_passed(
    engine, tmp_path, monkeypatch, platform, on_host, of_second
):
    # The first is another vendor's.
    monkeypatch.setattr(intel, "_nodes", lambda: [Path("renderD129"), Path("renderD130")])
    for name in on_host.split():
        (tmp_path / "dev" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "dev" / name).touch()
    globs = ("device_files", "shared_files", "read_only_mounts")
    own = facts(platform)["docker"]
    moved = {key: [f"{tmp_path}{pattern}" for pattern in own.get(key, [])] for key in globs}

    _, second = created(engine, platform, **moved)

    passed = [device["PathOnHost"] for device in second["HostConfig"]["Devices"]]
    assert passed == [f"{tmp_path}/dev/{name}" for name in of_second.split()]
    assert ("TPU_VISIBLE_CHIPS=1" in second["Env"]) == (platform == "tpu")
    assert not second["HostConfig"].get("Privileged")


def test_a_tpu_can_reach_its_host_and_is_the_only_worker(engine, tmp_path, monkeypatch):
    (tmp_path / "accel0").touch()
    needs = {"device_files": [f"{tmp_path}/accel*"], "shared_files": []}
    monkeypatch.setenv("TPU_ACCELERATOR_TYPE", "v5litepod-4")

    (body,) = created(engine, "tpu", **needs)

    assert body["HostConfig"]["NetworkMode"] == "host"
    assert dict(item.split("=") for item in body["Env"]) == {
        "TPU_ACCELERATOR_TYPE": "v5litepod-4",
        "TPU_SKIP_MDS_QUERY": "1",
        "TPU_VISIBLE_CHIPS": "0",
        "TPU_WORKER_HOSTNAMES": "localhost",
        "TPU_WORKER_ID": "0",
    }


def test_a_host_without_the_device_is_refused(engine, tmp_path):
    config = Config(values={"docker": {"intel": {"device_files": [f"{tmp_path}/renderD*"]}}})
    with pytest.raises(UserError, match="has 0 intel devices"):
        Docker(Placement(config=config)).check(Workload("intel", ["sycl"], SETTINGS))


def test_a_tag_becomes_a_digest(engine):
    engine.add_image("a.example/cpu:1", digests=[f"b.example/cpu@sha256:{'b' * 64}"])
    engine.images["a.example/cpu:1"]["RepoDigests"].append(f"a.example/cpu@{DIGEST}")
    never_pushed = engine.add_image("localhost/kbctl/cpu:1")

    assert Docker().pin("a.example/cpu:1") == f"a.example/cpu:1@{DIGEST}"
    assert Docker().pin("localhost/kbctl/cpu:1") == never_pushed


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("a.example/old:1", "speaks format version 0"),
        ("a.example/other:1", "has no kbctl.schema label"),
        ("a.example/absent:1", "pull access denied"),
        ("localhost/kbctl/cpu:1", "kbctl images build"),
    ],
)
def test_an_unusable_image_is_refused(engine, image, message):
    engine.add_image("a.example/old:1", {"kbctl.schema": "0"})
    engine.add_image("a.example/other:1", {})
    with pytest.raises(UserError, match=message):
        Docker().pin(image)


def test_a_container_that_cannot_start_is_explained_and_removed(engine):
    engine.start_error = 'could not select device driver "nvidia"'
    with pytest.raises(UserError, match="could not select device driver"):
        list(judge_all(Docker(), Workload("cpu", ["cpp"], SETTINGS, DIGEST), [job("m", "", "")]))
    assert [container.is_removed for container in engine.created] == [True]


def test_the_last_words_of_a_container_that_keeps_dying_are_shown(engine):
    engine.command = ["-c", "raise SystemExit('exec format error')"]
    with pytest.raises(UserError, match="exec format error"):
        list(judge_all(Docker(), Workload("cpu", ["cpp"], SETTINGS, DIGEST), [job("m", "", "")]))


def test_without_an_engine_nothing_is_written(tmp_path):
    done = kbctl(*samples.sweep_arguments(tmp_path, [samples.RIGHT]), "--executor", "docker")
    assert done.returncode == 2
    assert "Cannot reach a Docker engine" in done.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_no_container_outlives_kbctl(engine, tmp_path, how):
    engine.command = READS_ITS_INPUT
    for platform in ("cpu", "cuda"):
        engine.add_image(Docker().image_for(platform))
    arguments = [*samples.sweep_arguments(tmp_path, [samples.RIGHT]), "--executor", "docker"]

    with samples.started(*arguments, "--platforms", "cpu,cuda", "--build-only") as sweep:
        eventually(lambda: sum(bool(c.process) for c in engine.containers) == 2 or sweep.poll())
        sweep.send_signal(how)
        sweep.wait(300)

    assert len(engine.containers) == 2
    eventually(lambda: all(container.is_removed for container in engine.containers))


def test_a_readable_path_is_mounted_read_only(engine, tmp_path):
    engine.command = REFUSES
    workload = Workload("cpu", ["cpp"], replace(SETTINGS, allow_read=(str(tmp_path),)), DIGEST)

    with pytest.raises(UserError, match=r"^no$"):
        list(judge_all(Docker(), workload, [job("m", samples.TASK, samples.RIGHT)]))

    assert engine.containers[0].body["HostConfig"]["Binds"] == [f"{tmp_path}:{tmp_path}:ro"]
