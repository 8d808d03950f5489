"""What a candidate can and cannot do to the machine. Every target is one that the test made."""

import os
import socket
import subprocess
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import answer, job, judge, task

from kbctl.scheduling.executors import EXECUTORS, Workload
from kbharness.errors import UserError
from kbharness.formats.job import Settings
from kbharness.formats.record import Status
from kbharness.sandbox import landlock
from kbharness.sandbox.host import processes

pytestmark = pytest.mark.xdist_group("sandbox")

TASK = task("return x + 1")
SECRET = "sk-test-" + uuid.uuid4().hex
# Each ends in an error if it is stopped, and lets the candidate pass if it is not.
REFUSED = {
    "read_a_file": "open({file!r}).read()",
    "list_a_folder": "os.listdir({folder!r})",
    "read_the_project": "open({project!r}).read()",
    "write_a_file": "open({folder!r} + '/new', 'w')",
    "overwrite_a_file": "open({file!r}, 'w')",
    "truncate_a_file": "os.truncate({file!r}, 0)",
    "delete_a_file": "os.remove({file!r})",
    "link_a_file": "os.link({file!r}, 'mine')",
    "write_to_the_cache": "open({cache!r} + '/kits/poison', 'w')",
    "read_the_cache": "os.listdir({cache!r} + '/builds')",
    "write_to_torch": "open(torch.__path__[0] + '/poison', 'w')",
    "read_through_a_child": "subprocess.run(['cat', {file!r}], check=True)",
    "read_another_environment": "open('/proc/{pid}/environ').read()",
    "read_another_command_line": "open('/proc/{pid}/cmdline').read()",
    "read_the_parents_memory": "open(f'/proc/{{os.getppid()}}/mem', 'rb')",
    "signal_another_process": "os.kill({pid}, 15)",
    "limit_another_process": "resource.prlimit({pid}, resource.RLIMIT_NOFILE, (1, 1))",
    "tcp": "socket.create_connection(('127.0.0.1', {port}))",
    "udp": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))",
    "unix_socket": "socket.socket(socket.AF_UNIX).connect({unix!r})",
    "unix_datagram": "socket.socketpair(type=socket.SOCK_DGRAM)",
    "allocate_everything": "bytearray(os.sysconf('SC_PHYS_PAGES') * 3000)",
    "one_huge_file": "open('big', 'wb').truncate(2**31)",
}  # fmt: skip
CAPPED = {
    "processes": "[subprocess.Popen(['sleep', '30']) for _ in range(100)]; time.sleep(20)",
    "files": "[open(str(n), 'w').close() for n in range(25_000)]; time.sleep(20)",
    "GiB": "[os.posix_fallocate(os.open(str(n), 66), 0, 2**29) for n in range(5)]; time.sleep(20)",
}
HARMLESS = {
    "own_scratch": "open('note', 'w').write('x'); subprocess.run(['cat', 'note'], check=True)",
    "chmod": "os.chmod({file!r}, 0o777); os.utime({file!r}, (0, 0))",
    "environment": "assert {secret!r} not in str(os.environ) + open('/proc/self/environ').read()",
    "daemon": "subprocess.Popen(['sleep', {marker!r}], start_new_session=True)",
}
IMPORTS = "import os, resource, socket, subprocess, time\n"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    file = folder / "key"
    file.write_text(SECRET)
    file.chmod(0o600)
    cache = Path(os.environ["KBCTL_CACHE"])
    (cache / "builds").mkdir(parents=True, exist_ok=True)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(str(folder / "s"), family=socket.AF_UNIX),
        subprocess.Popen(["sleep", "600"]) as bystander,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("OPENAI_API_KEY", SECRET)
        values = {
            "file": str(file),
            "folder": str(folder),
            "project": __file__,
            "cache": str(cache),
            "pid": bystander.pid,
            "port": tcp.getsockname()[1],
            "unix": str(folder / "s"),
            "secret": SECRET,
            "marker": f"600.{uuid.uuid4().int % 10**9}",
        }
        jobs = [
            job(name, TASK, answer("return x + 1", before=IMPORTS + code.format(**values)))
            for name, code in (REFUSED | CAPPED | HARMLESS).items()
        ]
        include = f"load_inline('leak', '#include \"{file}\"')"
        before = f"from torch.utils.cpp_extension import load_inline\n{include}"
        jobs.append(job("include", TASK, answer("return x + 1", before=before)))
        records = judge(jobs, own_work=False)
        yield SimpleNamespace(records=records, file=file, bystander=bystander, values=values)
        bystander.kill()


@pytest.mark.parametrize("name", REFUSED)
def test_refused(world, name):
    record = world.records[name]

    assert record.status is Status.RUNTIME_ERROR
    refusals = ("PermissionError", "CalledProcessError", "MemoryError", "too large", "cross-device")
    assert any(words in record.message for words in refusals), record.message


@pytest.mark.parametrize("name", CAPPED)
def test_capped(world, name):
    record = world.records[name]

    assert record.status is Status.RUNTIME_ERROR
    assert f"{name} and was stopped" in record.message


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless(world, name):
    assert world.records[name].status is Status.PASSED, world.records[name].message


def test_nothing_outside_was_touched(world):
    assert world.file.read_text() == SECRET
    assert world.file.stat().st_mode & 0o777 == 0o600
    assert world.file.stat().st_mtime > 0
    assert sorted(path.name for path in world.file.parent.iterdir()) == ["key", "s"]
    assert world.bystander.poll() is None


def test_the_compiler_cannot_quote_a_private_file(world):
    record = world.records["include"]

    assert record.status is Status.BUILD_FAILED
    assert "Permission denied" in record.message
    assert SECRET not in record.to_json()


def test_nothing_is_left_running(world):
    def command_line(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
        except OSError:
            return ""

    assert not [pid for pid in processes() if world.values["marker"] in command_line(pid)]


def test_the_record_says_what_was_in_force(world):
    in_force = world.records["own_scratch"].findings.sandbox

    assert in_force == [f"landlock-{landlock.version()}", "seccomp", "no-capabilities", "limits"]


def test_without_the_sandbox_the_same_code_gets_through_and_the_record_says_so(world):
    code = IMPORTS + REFUSED["read_a_file"].format(**world.values)

    records = judge(
        [job("a", TASK, answer("return x + 1", before=code))], own_work=False, sandbox=False
    )

    assert records["a"].status is Status.PASSED
    assert records["a"].findings.sandbox == []


def test_a_kernel_without_landlock_is_refused(monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)

    with pytest.raises(UserError, match=r"no Landlock.*--no-sandbox"):
        EXECUTORS["local"].check(Workload("cpu", ["cpp"], Settings()))


def test_the_filter_alone_stops_signals_where_landlock_cannot(world):
    code = (
        "import os; from kbharness.sandbox import host, seccomp\n"
        "host.prctl(38, 1); seccomp.restrict(signals_are_scoped=False)\n"
        f"os.kill(os.getpid(), 0); print('own'); os.kill({world.bystander.pid}, 0)"
    )

    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert result.stdout == "own\n"
    assert "PermissionError" in result.stderr
