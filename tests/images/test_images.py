"""Dockerfiles, pins, and `kbctl images` against a real registry and a double of the engine."""

import base64
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import threading
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import packages_distributions, version

import pytest
import requests
from doubles.servers import free_port, run, tool
from support import ROOT, kbctl

from kbctl.cli.commands import images
from kbctl.images import build
from kbctl.images.facts import facts, image_folder, platforms_with_images
from kbctl.images.reference import ImageReference
from kbctl.scheduling.executors.kubernetes.executor import Kubernetes
from kbctl.scheduling.executors.placement import Placement
from kbharness.errors import UserError
from kbharness.formats.record import SCHEMA

PLATFORMS = platforms_with_images()
MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
TAG = version("kbctl")


def pins_of(platform):
    lines = (image_folder(platform) / "requirements.txt").read_text().splitlines()
    return dict(line.partition("+")[0].split("==") for line in lines if line[0] not in "#-")


@pytest.mark.slow
def test_the_dockerfiles_pass_hadolint():
    run(tool("hadolint"), *(image_folder(name) / "Dockerfile" for name in PLATFORMS))


@pytest.mark.slow
def test_the_workflows_pass_actionlint():
    run(tool("actionlint"), *(ROOT / ".github" / "workflows").glob("*.yml"))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_an_image_has_an_exact_base_our_format_and_no_root(platform):
    dockerfile = (image_folder(platform) / "Dockerfile").read_text()
    assert re.search(r"\d+\.\d+\.\w+", build.default_base(platform).tag)
    assert f"ARG SCHEMA={SCHEMA}\n" in dockerfile
    assert re.findall(r"^USER (.*)", dockerfile, re.MULTILINE) == ["1000:1000"]


@pytest.mark.parametrize(
    ("platform", "architecture"),
    [(name, kind) for name in PLATFORMS for kind in facts(name)["architectures"]],
)
@pytest.mark.slow
def test_the_pins_resolve_and_leave_nothing_open(platform, architecture, tmp_path):
    """On pip's own index. The vendors' builds of torch stand in by their plain release."""
    uv = pytest.importorskip("uv").find_uv_bin()
    pins = pins_of(platform)
    (tmp_path / "override.txt").write_text(f"torch=={pins['torch']}")
    target = [f"--python-version={facts(platform)['python']}", "--overrides=override.txt"]
    target += [f"--python-platform={MACHINES[architecture]}-manylinux_2_35"]
    while True:
        done = subprocess.run(
            [uv, "pip", "compile", "-", "--no-build", "--system-certs", "--no-cache", *target],
            input="\n".join(f"{name}=={release}" for name, release in pins.items()),
            capture_output=True,
            text=True,
            env=os.environ | {"UV_HTTP_RETRIES": "1", "UV_PYTHON": sys.executable},
        )
        words = " ".join(done.stderr.split())
        # Some mirrors do not carry it. The workflow that builds the image installs it.
        if "libtpu was not found" not in words:
            break
        warnings.warn("libtpu is not on this index, so its pin is unchecked", stacklevel=1)
        del pins["libtpu"]
    if "Failed to fetch" in words:
        pytest.skip("the package index cannot be reached")

    assert done.returncode == 0, done.stderr
    resolved = re.findall(r"^([\w-]+)==", done.stdout, re.MULTILINE)
    of_cuda_build = ("nvidia-", "cuda-", "triton")
    assert {name for name in resolved if not name.startswith(of_cuda_build)} <= set(pins)


@pytest.fixture(scope="module")
def distributions():
    """By module, the names that a pin could give to what provides it."""
    return {
        module: {re.sub(r"[_.]", "-", name.lower()) for name in names}
        for module, names in packages_distributions().items()
    }


@pytest.mark.parametrize("platform", PLATFORMS)
def test_an_image_pins_what_its_commands_import(platform, distributions):
    modules = ["kbctl.cli.main", "kbctl.diagnostics.doctor", "kbctl.scheduling.pod"]
    # What a sweep that is run inside the image reads its settings with, and ends with.
    modules += ["yaml", "kbctl.reports.formats", "kbctl.reports.page"]
    if f"kbctl/{platform}:" in (ROOT / "k8s/server.yaml").read_text():
        modules += ["kbctl.server.app", "uvicorn"]
    present = {*pins_of(platform), "kbctl"}
    absent = [module for module, names in distributions.items() if not names & present]

    probe = f"import sys; sys.modules.update(dict.fromkeys({absent})); import {', '.join(modules)}"
    run(sys.executable, "-c", probe)


def test_the_build_context_has_all_that_is_copied_and_no_hidden_files():
    with tarfile.open(fileobj=io.BytesIO(build.build_context("cpu"))) as tar:
        names = tar.getnames()
    copies = re.findall(r"^COPY (.+) \S+$", (image_folder("cpu") / "Dockerfile").read_text(), re.M)

    assert {source for copy in copies for source in copy.split()} <= set(names)
    assert not [name for name in names if "/." in name or "__pycache__" in name]


def test_the_driver_that_cuda_13_needs_is_named_and_cuda_12_is_offered(engine, monkeypatch, capsys):
    def unreachable(_):
        raise images.registry.RegistryUnreadable("No registry.")

    monkeypatch.setattr(images.registry, "resolve", unreachable)

    images.build_command("cuda")
    assert "driver 580" in capsys.readouterr().err
    images.build_command("cuda", "cuda=cuda12")
    assert "driver 580" not in capsys.readouterr().err
    assert "cuda12.6" in json.loads(engine.builds[1][0]["buildargs"])["BASE"]


def test_build_push_and_lock_two_architectures(engine, registry, tmp_path):
    def push(name, image):
        path, architecture = name.partition("/")[2], name.rpartition("-")[2]
        registry.push(path, image["Config"]["Labels"], architecture)

    engine.on_push = push
    base = f"{registry.host}/cann:9"
    pinned_base = f"{base}@{registry.push('cann:9')}"
    ascend, team = ["--platforms", "ascend"], ["--registry", f"{registry.host}/team"]

    assert kbctl("images", "lock", *ascend, "--bases", f"ascend={base}").returncode == 0
    registry.push("cann:9")
    for architecture in ("amd64", "arm64"):
        for step in (["build"], ["push", *team]):
            done = kbctl("images", *step, *ascend, "--arch", architecture)
            assert done.returncode == 0, done.stderr
    assert kbctl("images", "lock", *ascend, *team, "--bases", f"ascend={base}").returncode == 0

    image = f"{registry.host}/team/ascend:{TAG}@{registry.digest(f'team/ascend:{TAG}')}"
    parts = {kind: registry.digest(f"team/ascend:{TAG}-{kind}") for kind in MACHINES}
    assert json.loads((tmp_path / "images.lock.json").read_text()) == {
        "ascend": {"base": pinned_base, "image": image, "architectures": parts}
    }
    assert done.stdout.strip() == image
    assert [query["platform"] for query, _ in engine.builds] == ["linux/amd64", "linux/arm64"]


def test_lock_writes_no_digest_that_it_has_not_resolved(registry, tmp_path):
    registry.push("base:1")
    bases = (
        f"cpu={registry.host}/base:1,cuda={registry.host}/base:2,tpu=127.0.0.1:{free_port()}/b:1"
    )

    done = kbctl("images", "lock", "--platforms", "cuda,cpu,tpu", "--bases", bases)

    assert done.returncode == 2
    assert "cuda is not locked. The registry has no image" in done.stderr
    assert "tpu is not locked. Cannot reach" in done.stderr
    assert list(json.loads((tmp_path / "images.lock.json").read_text())) == ["cpu"]


def test_a_failed_build_is_an_error(engine):
    engine.build_error = "pip returned a non-zero code"
    base = ImageReference.parse(f"a.example/base@sha256:{'a' * 64}")
    with pytest.raises(UserError, match="pip returned a non-zero code"):
        build.build("cpu", base, None, None, print)
    with pytest.raises(UserError, match="is for amd64, not arm64"):
        build.build("tpu", base, None, "arm64", print)


def test_an_image_of_another_format_is_refused(registry):
    registry.push("old:1", {"kbctl.schema": SCHEMA + 1})
    with pytest.raises(UserError, match=f"speaks format version {SCHEMA + 1}"):
        Kubernetes().pin(f"{registry.host}/old:1")


def test_only_a_digest_can_do_without_the_registry():
    name = f"127.0.0.1:{free_port()}/cpu"
    assert Kubernetes().pin(pinned := f"{name}@sha256:{'a' * 64}") == pinned
    with pytest.raises(UserError, match="Cannot reach the registry"):
        Kubernetes().pin(f"{name}:1")


def test_dockers_login_buys_a_token(registry, tmp_path, monkeypatch):
    login = base64.b64encode(b"me:password").decode()

    class Gate(BaseHTTPRequestHandler):
        def do_GET(self):
            given, status, body = self.headers["Authorization"], 401, b""
            if given == f"Basic {login}" and self.path.startswith("/token?scope=pull"):
                status, body = 200, b'{"token": "granted"}'
            elif given == "Bearer granted":
                accept = {"Accept": self.headers["Accept"]}
                reply = requests.get(f"http://{registry.host}{self.path}", headers=accept)
                status, body = reply.status_code, reply.content
            self.send_response(status)
            self.send_header("WWW-Authenticate", f'Bearer realm="http://{host}/token",scope="pull"')
            self.end_headers()
            self.wfile.write(body)

    digest = registry.push("private:1")
    with HTTPServer(("127.0.0.1", 0), Gate) as gate:
        host = f"127.0.0.1:{gate.server_port}"
        threading.Thread(target=gate.serve_forever, args=(0.05,), daemon=True).start()
        with pytest.raises(UserError, match=f"docker login {host}"):
            Kubernetes().pin(f"{host}/private:1")
        (tmp_path / "config.json").write_text(json.dumps({"auths": {host: {"auth": login}}}))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        assert Kubernetes().pin(f"{host}/private:1") == f"{host}/private:1@{digest}"
        gate.shutdown()


def test_where_an_image_comes_from(tmp_path):
    locked = f"a.example/cpu@sha256:{'a' * 64}"
    assert Placement().image("cpu") is None
    (lock := tmp_path / "images.lock.json").write_text(json.dumps({"cpu": {"image": locked}}))

    assert Placement().image("cpu") == locked
    assert Placement(registry="b.example/").image("cpu") == f"b.example/cpu:{TAG}"
    assert Placement(registry="b.example", lock_file=lock).image("cpu") == locked
    assert Placement(images={"cpu": "mine:1"}, lock_file=lock).image("cpu") == "mine:1"
    with pytest.raises(UserError, match="has no image for cuda"):
        Placement(lock_file=lock).image("cuda")
    lock.write_text(json.dumps({"cpu": {"image": "a.example/cpu:1"}}))
    with pytest.raises(UserError, match="needs a digest"):
        Placement().image("cpu")


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ("python:3.11", "docker.io/library/python:3.11"),
        ("pytorch/pytorch", "docker.io/pytorch/pytorch"),
        ("localhost:5000/a/b:c", "localhost:5000/a/b:c"),
    ],
)
def test_names_are_read_as_docker_reads_them(text, whole):
    assert str(ImageReference.parse(text)) == whole
