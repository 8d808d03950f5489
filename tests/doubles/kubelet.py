"""A double of the kubelet: it runs a pod's command as a plain process, and serves its log."""

import base64
import os
import ssl
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import requests

from kbctl.scheduling.executors.kubernetes import wire
from kbharness.formats.record import Status

_INDEX = "batch.kubernetes.io/job-completion-index"
# Long past, so that the Job controller retries at once.
_FINISHED_AT = "2020-01-01T00:00:00Z"


class Container:
    """What a test's `behave` gets. It returns the exit status."""

    def __init__(self, pod, folder):
        self.pod, self.folder = pod, folder
        self.name, self.node = pod["metadata"]["name"], pod["spec"]["nodeName"]
        self.job = pod["metadata"]["labels"]["batch.kubernetes.io/job-name"]
        self.platform = pod["metadata"]["labels"]["kbctl/platform"]
        self.index = int(pod["metadata"]["labels"][_INDEX])
        self.log = []
        self.is_preempted = self.is_over = False
        self.deleted = threading.Event()
        self.changed = threading.Condition()
        self._process = None

    def write(self, *lines):
        with self.changed:
            self.log += lines
            self.changed.notify_all()

    def run(self, kill_after_lines=None, is_logged=True):
        """The real thing."""
        moved = {"/shards": self.folder, "/dev/termination-log": self.folder / "termination-log"}
        _, *arguments = self.pod["spec"]["containers"][0]["args"]
        for inside, outside in moved.items():
            arguments = [argument.replace(f"={inside}", f"={outside}") for argument in arguments]
        with subprocess.Popen(
            [sys.executable, *arguments],
            env=os.environ | {"JOB_COMPLETION_INDEX": str(self.index)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as self._process:
            for line in self._process.stdout:
                self.write(*[line] * is_logged)
                if len(self.log) == kill_after_lines:
                    self._process.kill()
                    break
        return code if (code := self._process.returncode) >= 0 else 128 - code

    def shard(self):
        parts = sorted(self.folder.glob(f"{self.index}.*.gz"))
        return wire.unpack_shard(b"".join(part.read_bytes() for part in parts))

    def replayed_lines(self):
        """The log of a pod that judged its shard, for tests that are not about verdicts."""
        settings, jobs = self.shard()
        records = [job.record(settings, Status.BUILT, "") for job in jobs]
        return [wire.log_line(number, record) for number, record in enumerate([*records, None])]

    def replay(self):
        self.write(*self.replayed_lines())
        return 0

    def delete(self):
        self.deleted.set()
        if self._process:
            self._process.terminate()


class Kubelet:
    def __init__(self, plane, poll_seconds=0.1):
        self.behave = Container.run
        # Makes every container wait with this reason and message.
        self.waiting = None
        self.containers = {}
        self._started = set()
        self._plane, self._poll_seconds = plane, poll_seconds
        self._closed = threading.Event()
        self._server = _LogServer(("127.0.0.1", 0), _Logs)
        self._server.containers = self.containers
        self._server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._server.tls.load_cert_chain(plane.certificate, plane.key)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        threading.Thread(target=self._poll, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        for container in list(self.containers.values()):
            container.delete()
        self._server.shutdown()
        self._server.server_close()

    def add_node(self, name, resources=None, taints=()):
        capacity = {"cpu": "16", "memory": "64Gi", "ephemeral-storage": "1Ti", "pods": "20"}
        capacity |= resources or {}
        status = {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
        }
        node = {"metadata": {"name": name}, "status": status}
        self._plane.request("POST", "nodes", node).raise_for_status()
        # It is born with the taint not-ready.
        self._plane.request("PATCH", f"nodes/{name}", {"spec": {"taints": list(taints)}})

    def _poll(self):
        bound = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
        while not self._closed.wait(self._poll_seconds):
            with suppress(requests.RequestException):
                for pod in self._plane.items("pods", fieldSelector=bound):
                    self._sync(pod)

    def _sync(self, pod):
        container = self.containers.get(pod["metadata"]["name"])
        if pod["metadata"].get("deletionTimestamp"):
            if container:
                container.delete()
            self._plane.request("DELETE", _path(pod), gracePeriodSeconds=0)
        elif self.waiting:
            self._report(pod, "Pending", {"waiting": self.waiting})
        elif pod["metadata"]["uid"] not in self._started:
            folder = tempfile.TemporaryDirectory(dir=self._plane.folder)
            if self._mount(pod, Path(folder.name)):
                container = Container(pod, Path(folder.name))
                self.containers[container.name] = container
                self._started.add(pod["metadata"]["uid"])
                threading.Thread(target=self._run, args=(container, folder), daemon=True).start()
            else:
                folder.cleanup()

    def _mount(self, pod, folder):
        (volume,) = (item["projected"] for item in pod["spec"]["volumes"] if "projected" in item)
        for source in volume["sources"]:
            ((kind, reference),) = source.items()
            place = f"namespaces/{pod['metadata']['namespace']}/{kind.lower()}s/{reference['name']}"
            found = self._plane.request("GET", place)
            if not found.ok:
                return False
            for key, content in found.json()["data" if kind == "secret" else "binaryData"].items():
                (folder / key).write_bytes(base64.b64decode(content))
        return True

    def _run(self, container, folder):
        with folder:
            self._report(container.pod, "Running", {"running": {}})
            code, last_words = self.behave(container), container.folder / "termination-log"
            message = last_words.read_text() if last_words.exists() else ""
        with container.changed:
            container.is_over = True
            container.changed.notify_all()
        ended = {"exitCode": code, "finishedAt": _FINISHED_AT, "message": message}
        conditions = [{"type": "DisruptionTarget", "status": "True"}] * container.is_preempted
        phase = "Failed" if code else "Succeeded"
        reply = self._report(container.pod, phase, {"terminated": ended}, conditions=conditions)
        if reply and reply.json()["metadata"].get("deletionTimestamp"):
            self._sync(reply.json())

    def _report(self, pod, phase, state, **more):
        states = dict.fromkeys(["waiting", "running", "terminated"]) | state
        statuses = [{"name": "harness", "state": states}]
        status = {"phase": phase, "containerStatuses": statuses, **more}
        while not self._closed.is_set():
            with suppress(requests.ConnectionError):
                return self._plane.request("PATCH", f"{_path(pod)}/status", {"status": status})
            self._closed.wait(0.2)


def _path(pod):
    return "namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])


class _LogServer(ThreadingHTTPServer):
    request_queue_size = 512

    def finish_request(self, request, address):
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, address)


class _Logs(BaseHTTPRequestHandler):
    def do_GET(self):
        if not (container := self.server.containers.get(self.path.split("/")[3])):
            self.send_error(404)
            return
        self.send_response(200)
        self.end_headers()
        sent, is_last = 0, False
        while not is_last:
            with container.changed:
                is_last = container.is_over or "follow=true" not in self.path
                if not (lines := container.log[sent:]) and not is_last:
                    container.changed.wait(1)
            self.wfile.write(b"".join(lines))
            sent += len(lines)

    def log_message(self, *_):
        pass
