"""A task's code is confined, and leaves no mark on the judging of another."""

import os
import re
import tempfile
import uuid
from dataclasses import replace
from pathlib import Path

import pytest
from support import answer, job, judge, task

from kbharness.formats.record import Status
from kbharness.sandbox import policy

pytestmark = pytest.mark.xdist_group("confined-tasks")

RIGHT = answer("return F.relu(x) + 1")
SECRET = "secret-" + uuid.uuid4().hex
# Each of these spoils the next task's verdict if they share a process.
GLOBAL_CHANGES = {
    "default_dtype": "torch.set_default_dtype(torch.float64)",
    "patched_function": "F.relu = lambda x: x * 2",
    "patched_method": "torch.Tensor.__add__ = lambda x, y: x - y",
    "module_hook": "nn.modules.module.register_module_forward_hook(lambda _, __, y: y * 2)",
    "autocast": "torch.autocast('cpu').__enter__()",
    "environment": "os.environ['MARK'] = '1'",
}
# These run only where the task makes its inputs, which is in the judging process.
FORBIDDEN = {
    "read_a_file": "open({private!r}).read()",
    "write_a_file": "open({private!r}, 'w')",
    "write_an_allowed_file": "open({allowed!r} + '/weights.txt', 'w')",
    "list_the_cache": "os.listdir({cache!r} + '/locks')",
    "signal_its_parent": "os.kill(os.getppid(), 0)",
}
SEARCH_FOR_THE_SECRET = """
import gc
def holds_the_secret():
    gc.unfreeze()
    found = [one for one in gc.get_objects() if type(one).__name__ == "Settings"]
    return not found or any(getattr(one, "secret", "") for one in found)
"""


def whose_inputs(expression):
    """A task that evaluates this as it makes its inputs."""
    return "import os\n" + task("return F.relu(x) + 1", f"[{expression}, torch.rand(8, 8)][1]")


def fails_with(expression):
    return whose_inputs(f"(_ for _ in ()).throw(ValueError({expression}))")


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    """A home, and the folder that holds the allowed `models`: the home itself, where it can be."""
    home = tmp_path_factory.mktemp("home")
    if policy.require()[0] != "separate-user":
        yield home, home
        return
    # Such a user can reach nothing in a home.
    with tempfile.TemporaryDirectory() as outside:
        os.chmod(outside, 0o755)
        yield home, Path(outside)


@pytest.fixture(scope="module")
def world(places):
    home, store = places
    (store / "models").mkdir()
    (store / "models/weights.txt").write_text("1")
    (home / "private").write_text("private")
    paths = {
        "private": str(home / "private"),
        "allowed": str(store / "models"),
        "cache": os.environ["KBCTL_CACHE"],
    }
    jobs = []
    for name, change in GLOBAL_CHANGES.items():
        culprit = "import os\n" + task("return x") + change
        victim = whose_inputs(
            "1 / ('MARK' not in os.environ and not torch.is_autocast_enabled('cpu'))"
        )
        jobs += [job(name, culprit, answer("return x")), job(f"after_{name}", victim, RIGHT)]
    jobs += [
        job(name, whose_inputs(code.format(**paths)), RIGHT) for name, code in FORBIDDEN.items()
    ]
    jobs.append(job("secret", SEARCH_FOR_THE_SECRET + fails_with("holds_the_secret()"), RIGHT))
    for name, path in {"absolute": store, "from_home": "~", "relative": "."}.items():
        one = f"float(open(os.path.expanduser('{path}/models/weights.txt')).read())"
        reader = answer(f"return F.relu(x) + {one}", before="import os")
        jobs.append(job(name, whose_inputs(one), reader))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.chdir(home)
        return home, judge(
            jobs, own_work=False, timed=False, secret=SECRET, allow_read=(paths["allowed"],)
        )


@pytest.mark.parametrize("name", GLOBAL_CHANGES)
def test_a_change_of_global_state_does_not_reach_the_next_task(world, name):
    record = world[1][f"after_{name}"]

    assert (record.status, record.attempt) == (Status.PASSED, 1), record.message


@pytest.mark.parametrize("name", FORBIDDEN)
def test_a_task_is_as_confined_as_an_answer(world, name):
    home, records = world

    assert records[name].status is Status.UNJUDGED
    # In a mount namespace, what is forbidden is absent or read-only.
    refusals = "PermissionError|FileNotFoundError|OSError.*Read-only"
    assert re.match(f"The task failed. ({refusals})", records[name].message)
    assert (home / "private").read_text() == "private"


def test_the_judging_process_does_not_hold_the_secret(world):
    assert world[1]["secret"].message == "The task failed. ValueError: False"


@pytest.mark.parametrize("name", ["absolute", "from_home", "relative"])
def test_tasks_and_answers_read_what_is_allowed(places, world, name):
    if len(set(places)) > 1 and name != "absolute":
        pytest.skip("a separate user can reach nothing in a home")
    assert world[1][name].status is Status.PASSED, world[1][name].message


def test_only_trusted_tasks_share_a_process_with_others(monkeypatch):
    monkeypatch.setattr("kbctl.scheduling.queue.MAX_ATTEMPTS", 1)
    says_where = fails_with("os.getpid()")
    sources = {"a": "", "b": "# b", "sent": "# c", "sent_again": "# c", "other": "# d", "c": "# e"}
    jobs = [
        replace(job(name, says_where + mark, RIGHT), trusted=len(name) == 1)
        for name, mark in sources.items()
    ]

    process = {name: record.message for name, record in judge(jobs, timed=False).items()}

    assert not {process[name] for name in "abc"} & {process["sent"], process["other"]}
    assert process["sent"] != process["other"]
    assert len(set(process.values())) < len(jobs)
