"""Fixtures for an engine, a registry and a cluster. A conftest imports those that it needs."""

import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest
from doubles import ray_cluster
from doubles.engine import Engine
from doubles.kubelet import Kubelet
from doubles.servers import ControlPlane, Registry, eventually

GPU = "nvidia.com/gpu"


@pytest.fixture(autouse=True)
def no_defaults(monkeypatch, tmp_path):
    """No test may reach the developer's own engine, cluster, store, logins or lock file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no.sock")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("DOCKER_CONFIG", "KUBECONFIG", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "nothing"))
    for name in ("DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def engine(monkeypatch):
    # Not under tmp_path, which can be longer than a socket's path may be.
    with tempfile.TemporaryDirectory() as folder:
        double = Engine(Path(folder, "docker.sock"))
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/docker.sock")
        yield double
        double.close()


@pytest.fixture(scope="session")
def ray_head():
    # Not under tmp_path, which can be longer than a socket's path may be.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield (head := ray_cluster.Node("--num-cpus=1", folder=folder))
        sys.modules["ray"].shutdown()
        head.kill()


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry")) as server:
        yield server.start()


@pytest.fixture(scope="session")
def images(registry):
    """The value of --registry, under which cpu and cuda have been pushed."""
    for platform in ("cpu", "cuda"):
        registry.push(f"kbctl/{platform}:{version('kbctl')}")
    return f"{registry.host}/kbctl"


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as servers:
        yield servers.start()


@pytest.fixture(scope="session")
def nodes(plane):
    with Kubelet(plane) as double:
        double.add_node("plain", {"example.com/cpu-slot": "2"})
        double.add_node("gpu", {GPU: "2"}, taints=[{"key": GPU, "effect": "NoSchedule"}])
        yield double


@pytest.fixture
def kubelet(plane, nodes, monkeypatch):
    # The usual pauses spare a busy API server, and would be most of a test's time.
    monkeypatch.setattr(
        "kbctl.scheduling.executors.kubernetes.watching.follower._TICK_SECONDS", 0.1
    )
    monkeypatch.setattr("kbctl.scheduling.executors.kubernetes.watching.health._EVENT_SECONDS", 0.2)
    behave = nodes.behave
    yield nodes
    plane.request("DELETE", "namespaces/kbctl/jobs", propagationPolicy="Background")
    for kind in ("configmaps", "secrets"):
        plane.request("DELETE", f"namespaces/kbctl/{kind}", labelSelector="kbctl/run")
    plane.request("DELETE", "namespaces/kbctl/pods", gracePeriodSeconds=0)
    for container in list(nodes.containers.values()):
        container.delete()
    eventually(lambda: all(item.is_over for item in list(nodes.containers.values())))
    nodes.behave, nodes.waiting = behave, None
    nodes.containers.clear()
