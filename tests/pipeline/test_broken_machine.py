"""One warm harness, on a machine that breaks under it in one way after another."""

import os
import queue
import shutil
import uuid
from dataclasses import replace
from pathlib import Path

import pytest
from pipeline.injection import QUICK_PREBUILD
from support import SETTINGS, eventually, job

from kbctl.diagnostics import conformance
from kbctl.scheduling.executors import EXECUTORS, Workload, local
from kbctl.scheduling.queue import JobEvaluator, Retry
from kbharness.build.fast.prebuilt import HIDDEN_NAMES, RUNTIME, ensure_prebuilt
from kbharness.build.integrity import is_intact
from kbharness.formats.record import Status
from kbharness.languages import LANGUAGES

pytestmark = pytest.mark.slow

RIGHT = conformance.job(conformance.RIGHT, "cpu", LANGUAGES["cpp"])
# As Spack's does, it runs a compiler from another prefix, and does not spell out which.
WRAPPER = """#!/bin/sh
here="${0%/*}"
[ "$1" = --version ] || . "$here/trouble"
exec "$here/../../elsewhere/bin/c++" "$@"
"""
LINKING = 'case "$*" in *-shared*) {};; esac'


class Machine:
    def __init__(self, folder, patch):
        shared = ensure_prebuilt(Path(os.environ["KBCTL_CACHE"]), with_cuda=False)
        self.cache, self.tmp = folder / "cache", folder / "tmp"
        self.prebuilt = self.cache / "kits" / shared.name
        for name in ("tmp", "site", "wrappers/bin", "elsewhere/bin"):
            (folder / name).mkdir(parents=True)
        (folder / "site/sitecustomize.py").write_text(QUICK_PREBUILD.format(prebuilt=str(shared)))
        compiler = Path(shutil.copy(shutil.which("c++"), folder / "elsewhere/bin/c++"))
        for name in ("lib", "libexec", "include"):
            (folder / "elsewhere" / name).symlink_to(Path("/usr", name))
        self.trouble, wrapper = folder / "wrappers/bin/trouble", folder / "wrappers/bin/c++"
        self.trouble.touch()
        wrapper.write_text(WRAPPER)
        wrapper.chmod(compiler.stat().st_mode)
        patch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)
        patch.setenv("KBCTL_CACHE", str(self.cache))
        patch.setenv("TMPDIR", str(self.tmp))
        patch.setenv("PYTHONPATH", str(folder / "site"))
        workload = Workload("cpu", ["cpp"], replace(SETTINGS, timed=False))
        patch.setattr(local, "_side_by_side", lambda cores: 1)
        self.evaluator = JobEvaluator(EXECUTORS["local"], workload, Retry.NEVER)

    def submit(self, response):
        item, records = job(uuid.uuid4().hex, RIGHT.task_source, response), queue.SimpleQueue()
        self.evaluator.submit_jobs([item.key], lambda _: item, records.put)
        return records

    def judge(self, response):
        return self.submit(response).get()


def new(source="", response=RIGHT.response):
    """An answer that no cache has seen."""
    return response.replace('source = """', f'source = """// {uuid.uuid4()}\n{source}')


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        machine = Machine(tmp_path_factory.mktemp("machine"), patch)
        with machine.evaluator:
            yield machine


@pytest.fixture
def machine(warm):
    assert warm.judge(RIGHT.response).status is Status.PASSED
    yield warm
    warm.trouble.write_text("")


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda m: shutil.rmtree(m.cache), id="cache removed"),
        pytest.param(lambda m: shutil.rmtree(m.tmp, True), id="temporary folder removed"),
        pytest.param(lambda m: os.truncate(m.prebuilt / RUNTIME, 10**5), id="short runtime"),
        pytest.param(lambda m: (m.prebuilt / RUNTIME).unlink(), id="no runtime"),
        pytest.param(lambda m: os.truncate(m.prebuilt / HIDDEN_NAMES, 0), id="no names"),
        pytest.param(
            lambda m: os.truncate(m.prebuilt / "outlined/ATen/core/TensorBody.h", 0), id="header"
        ),
    ],
)
def test_what_is_damaged_is_made_again(machine, damage):
    damage(machine)

    record = machine.judge(new())

    assert (record.status, record.message) == (Status.PASSED, "")
    assert is_intact(machine.prebuilt)


@pytest.mark.parametrize(
    "trouble",
    [
        pytest.param(LINKING.format("kill -9 $$"), id="linker killed"),
        pytest.param('echo "main.cpp:3:1: error: no such type"; exit 1', id="blames the answer"),
        pytest.param('set -- -nostdinc "$@"', id="no headers"),
        pytest.param(LINKING.format('set -- -Wl,--wrap=_Unwind_Resume "$@"'), id="unloadable"),
    ],
)
def test_a_broken_toolchain_gives_no_verdict_and_leaves_none_behind(machine, trouble):
    machine.trouble.write_text(trouble)
    broken = machine.judge(response := new())
    machine.trouble.write_text("")

    assert broken.status is Status.UNJUDGED, broken.message
    assert machine.judge(response).status is Status.PASSED


def test_a_linker_that_is_killed_once_costs_nothing(machine):
    wait = 'echo > "$TMPDIR/linking"; while [ -s "$here/trouble" ]; do sleep 0.05; done; kill -9 $$'
    machine.trouble.write_text(LINKING.format(wait))
    records = machine.submit(new())
    eventually(lambda: any(machine.tmp.glob("*/*/linking")))
    machine.trouble.write_text("")

    assert records.get().status is Status.PASSED


def test_an_answers_own_failures_count_and_only_those_at_its_lines_are_kept(machine):
    wrong, missing = new("int f() { return y; }"), new("#include <invented.h>")
    unloadable = new("int absent(); int f() { return absent(); }")

    records = [machine.judge(response) for response in (wrong, wrong, missing, missing, unloadable)]

    assert [record.status for record in records] == [Status.BUILD_FAILED] * 5
    assert [record.findings.build_cached for record in records[:4]] == [False, True, False, False]
    assert "undefined symbol" in records[4].message


def test_the_source_file_that_torch_writes_may_be_damaged(machine):
    damages = """
import torch.utils.cpp_extension as builder
build = builder._jit_compile
def damage_and_build(name, sources, *others, **options):
    open(sources[0], "wb").write(bytes([0xA8]))
    return build(name, sources, *others, **options)
builder._jit_compile = damage_and_build
"""

    assert machine.judge(damages + RIGHT.response).status is Status.PASSED
