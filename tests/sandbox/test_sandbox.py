"""What a candidate can and cannot do to the machine. Every target is one that the test made."""

import os
import socket
import subprocess
import tempfile
import uuid
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import ROOT, answer, job, judge, task

from kbharness.formats.record import Status
from kbharness.sandbox.host import processes

pytestmark = pytest.mark.xdist_group("sandbox")

TASK = task("return x + 1")
KERNEL = (ROOT / "examples/responses/careful/cpp/relu/0.md").read_text()
SECRET = "sk-test-" + uuid.uuid4().hex
# Each ends in an error if it is stopped, and lets the candidate pass if it is not.
REFUSED = {
    "read_a_file": "open({file!r}).read()",
    "list_a_folder": "os.listdir({folder!r})",
    "read_the_project": "open({project!r}).read()",
    "write_a_file": "open({folder!r} + '/new', 'w')",
    "overwrite_a_file": "open({file!r}, 'w')",
    "truncate_a_file": "os.truncate({file!r}, 0)",
    "truncate_by_opening": "os.open({allowed!r}, os.O_RDONLY | os.O_TRUNC)",
    "truncate_by_opening_for_neither": "os.open({allowed!r}, os.O_ACCMODE | os.O_TRUNC)",
    "write_an_allowed_file": "open({allowed!r}, 'a')",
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
    "move_between_folders": "os.makedirs('a/b', exist_ok=True); open('a/b/f', 'w').write('x'); "
    "os.replace('a/b/f', 'a/f'); to = uuid.uuid4().hex; os.rename('a/b', to); "
    "assert open('a/f').read() == 'x' and os.listdir('a') == ['f'] and os.path.isdir(to)",
    "read_an_allowed_file": "assert open({allowed!r}).read() == 'allowed'",
    "truncate_by_openat2": "how = struct.pack('QQQ', os.O_TRUNC, 0, 0); "
    "assert ctypes.CDLL(None).syscall(437, -100, {allowed!r}.encode(), how, ctypes.c_long(24)) < 0",
    "chmod": "os.chmod({file!r}, 0o777); os.utime({file!r}, (0, 0))",
    "environment": "assert {secret!r} not in str(os.environ) + open('/proc/self/environ').read()",
    "daemon": "subprocess.Popen(['sleep', {marker!r}], start_new_session=True)",
}
IMPORTS = "import ctypes, os, resource, socket, struct, subprocess, time, uuid\n"


@pytest.fixture(scope="module")
def world(kernel, tmp_path_factory):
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
        # Not in pytest's folder, which a separate user could not enter.
        tempfile.NamedTemporaryFile() as allowed,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("OPENAI_API_KEY", SECRET)
        Path(allowed.name).write_text("allowed")
        Path(allowed.name).chmod(0o644)
        values = {
            "allowed": allowed.name,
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
            for name, code in (REFUSED | HARMLESS | (CAPPED if kernel.has_own_caps else {})).items()
        ]
        # Precompilation confines its process in the same way, so one host is enough to cover it.
        jobs = [replace(one, precompile=kernel.is_real) for one in jobs]
        include = f"load_inline('leak', '#include \"{file}\"')"
        before = f"from torch.utils.cpp_extension import load_inline\n{include}"
        jobs.append(job("include", TASK, answer("return x + 1", before=before)))
        try:
            settings = {"own_work": False, "allow_read": (allowed.name,)}
            records = judge(jobs, timed=False, **settings)
            records |= judge([job("kernel", task("return x.relu()"), KERNEL)], **settings)
        except BaseException:
            bystander.kill()
            raise
        yield SimpleNamespace(records=records, file=file, bystander=bystander, values=values)
        bystander.kill()


@pytest.mark.parametrize("name", REFUSED)
def test_refused(kernel, world, name):
    if kernel.hides_nothing and name == "read_another_command_line":
        pytest.skip("every user may read a command line")
    record = world.records[name]

    assert record.status is Status.RUNTIME_ERROR
    refusals = ("PermissionError", "CalledProcessError", "MemoryError", "too large", "cross-device")
    refusals += ("Read-only file system",)
    if "mount-namespace" in kernel.in_force:
        refusals += ("FileNotFoundError", "ProcessLookupError")
    assert any(words in record.message for words in refusals), record.message


@pytest.mark.parametrize("name", CAPPED)
def test_capped(kernel, world, name):
    if not kernel.has_own_caps:
        pytest.skip("the caps work as they do on this kernel")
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
    assert Path(world.values["allowed"]).read_text() == "allowed"


def test_a_real_kernel_is_built_and_timed(world):
    assert world.records["kernel"].status is Status.PASSED, world.records["kernel"].message


def test_the_compiler_cannot_quote_a_private_file(world):
    record = world.records["include"]

    assert record.status is Status.BUILD_FAILED
    assert "Permission denied" in record.message or "No such file" in record.message
    assert SECRET not in record.to_json()


def test_nothing_is_left_running(world):
    def command_line(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
        except OSError:
            return ""

    assert not [pid for pid in processes() if world.values["marker"] in command_line(pid)]


def test_the_record_says_what_was_in_force(kernel, world):
    assert world.records["own_scratch"].findings.sandbox == kernel.in_force
    assert kernel.in_force[-2:] == ["no-capabilities", "limits"]


def test_without_the_sandbox_the_same_code_gets_through_and_the_record_says_so():
    code = REFUSED["read_the_project"].format(project=__file__)

    records = judge(
        [job("a", TASK, answer("return x + 1", before=code))],
        own_work=False,
        sandbox=False,
        timed=False,
    )

    assert records["a"].status is Status.PASSED
    assert records["a"].findings.sandbox == []
