"""Real servers on loopback: a Kubernetes control plane and a registry."""

import json
import secrets
import socket
import subprocess
import tarfile
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
import requests
from support import ROOT

from kbharness.formats.record import SCHEMA
from kbharness.sandbox.host import die_with_parent

_FOLDERS = ("cluster/bin", "registry/usr/bin", "hadolint/bin")
_CONTROLLERS = "job,garbagecollector,serviceaccount,namespace,ttl-after-finished,resourcequota"


def tool(name):
    for folder in _FOLDERS:
        if (path := ROOT / "build" / "tools" / folder / name).exists():
            return str(path)
    pytest.skip(f"{name} is not installed: run .ci/tools/cluster.sh")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(requests.ConnectionError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


@contextmanager
def serving(folder, name, *arguments):
    with (folder / f"{name}.log").open("a") as log:
        command = [tool(name), *map(str, arguments)]
        process = subprocess.Popen(
            command, cwd=folder, stdout=log, stderr=log, preexec_fn=die_with_parent
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class ControlPlane(ExitStack):
    """etcd, API server, controllers and scheduler, with k8s/ applied."""

    def __init__(self, folder, requests_per_second=50):
        super().__init__()
        self.folder, self._rate = folder, requests_per_second
        self.certificate, self.key = folder / "tls.crt", folder / "tls.key"
        self.url, self._token = f"https://127.0.0.1:{free_port()}", secrets.token_hex(16)
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify = str(self.certificate)
        self._session.headers["Authorization"] = f"Bearer {self._token}"

    def start(self):
        tool("kube-apiserver")
        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", self.key, "-out", self.certificate]
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files)
        (self.folder / "tokens.csv").write_text(f"{self._token},admin,1,system:masters\n")
        self.admin = self.kubeconfig("admin", self._token)
        self._etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._serve(
            "etcd",
            *("--data-dir=etcd", f"--listen-client-urls={self._etcd}"),
            *(f"--advertise-client-urls={self._etcd}", f"--listen-peer-urls={peer}"),
            *(f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"),
        )
        self.start_api_server()
        common = [f"--kubeconfig={self.admin}", "--secure-port=0", "--leader-elect=false"]
        common += [f"--kube-api-qps={self._rate}", f"--kube-api-burst={self._rate}"]
        self._serve("kube-controller-manager", *common, f"--controllers={_CONTROLLERS}")
        self._serve("kube-scheduler", *common)
        self.kubectl("apply", "-k", ROOT / "k8s")
        eventually(lambda: self.request("GET", "namespaces/kbctl/serviceaccounts/default").ok)
        # What kbctl gets: no more rights than k8s/rbac.yaml grants.
        self.user_token = self.kubectl("create", "token", "kbctl", "-n", "kbctl", "--duration=6h")
        self.user = self.kubeconfig("user", self.user_token)
        return self

    def start_api_server(self):
        self.api_server = self._serve(
            "kube-apiserver",
            *(f"--etcd-servers={self._etcd}", f"--secure-port={self.url.rpartition(':')[2]}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
            *("--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"),
            *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
            *(f"--service-account-issuer={self.url}", "--service-account-key-file=tls.crt"),
            "--service-account-signing-key-file=tls.key",
            "--kubelet-preferred-address-types=InternalIP",
        )
        eventually(lambda: self._session.get(f"{self.url}/readyz").ok)

    def kubeconfig(self, name, token, server=None):
        cluster = {"server": server or self.url, "certificate-authority": str(self.certificate)}
        content = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (path := self.folder / f"{name}.kubeconfig").write_text(json.dumps(content))
        return path

    def kubectl(self, *arguments, **options):
        own = [f"--kubeconfig={self.admin}", f"--cache-dir={self.folder / 'kubectl'}"]
        return run(tool("kubectl"), *own, *arguments, **options)

    def request(self, method, path, body=None, **parameters):
        group = "apis/batch/v1" if "jobs" in path.split("/") else "api/v1"
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        url, headers = f"{self.url}/{group}/{path}", {"Content-Type": kind}
        return self._session.request(method, url, params=parameters, json=body, headers=headers)

    def items(self, path, **parameters):
        return self.request("GET", path, **parameters).json().get("items") or []

    def _serve(self, name, *arguments):
        return self.enter_context(serving(self.folder, name, *arguments))


class Registry(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.host = folder, f"127.0.0.1:{free_port()}"

    def start(self):
        storage = {"filesystem": {"rootdirectory": str(self.folder / "images")}}
        settings = {"version": "0.1", "storage": storage, "http": {"addr": self.host}}
        (self.folder / "registry.yml").write_text(json.dumps(settings))
        self.enter_context(serving(self.folder, "docker-registry", "serve", "registry.yml"))
        eventually(lambda: requests.get(f"http://{self.host}/v2/").ok)
        return self

    def push(self, name, labels=None, architecture="amd64"):
        """A new image each time, with one empty file. Returns its digest, as crane sees it."""
        image, layer = f"{self.host}/{name}", self.folder / "layer.tar"
        with tarfile.open(layer, "w") as tar:
            tar.addfile(tarfile.TarInfo(secrets.token_hex(8)))
        run(tool("crane"), "append", "--oci-empty-base", "-f", layer, "-t", image)
        labels = {"kbctl.schema": SCHEMA} if labels is None else labels
        flags = [f"--label={key}={value}" for key, value in labels.items()]
        run(tool("crane"), "mutate", image, f"--set-platform=linux/{architecture}", *flags)
        return self.digest(name)

    def digest(self, name):
        return run(tool("crane"), "digest", f"{self.host}/{name}")
