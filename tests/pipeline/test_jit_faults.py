"""A JIT compiler's failures are the answer's only while its tools and files are sound."""

import os
import uuid
from pathlib import Path

import pytest
from support import job, judge

from kbctl.diagnostics import conformance
from kbharness.compat import triton as internals
from kbharness.formats.record import Status
from kbharness.languages import LANGUAGES, triton

RIGHT = conformance.job(conformance.RIGHT, "cpu", LANGUAGES["triton"])
# Every Python of the harness reads this. Triton then takes a program that dies for its assembler.
BROKEN_PTXAS = "import os\nos.environ['TRITON_PTXAS_PATH'] = {path!r}\n"
PTXAS = '#!/bin/sh\n[ "$1" = --version ] && echo "release 12.8" || kill -9 $$\n'


@pytest.mark.slow
def test_a_broken_assembler_gives_no_verdict_and_leaves_none_behind(tmp_path, monkeypatch):
    (ptxas := tmp_path / "ptxas").write_text(PTXAS)
    ptxas.chmod(0o755)
    (tmp_path / "sitecustomize.py").write_text(BROKEN_PTXAS.format(path=str(ptxas)))
    jobs = [job("right", RIGHT.task_source, f"{RIGHT.response}# {uuid.uuid4()}", "triton")]
    monkeypatch.setattr("kbctl.scheduling.queue.MAX_ATTEMPTS", 1)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        # The sandbox may read what is on the library path.
        patch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
        broken = judge(jobs)["right"]

    assert broken.status is Status.UNJUDGED
    assert broken.message.startswith("A known good triton answer fails here too.")
    assert judge(jobs)["right"].status is Status.PASSED


@pytest.mark.parametrize("is_damaged", [False, True])
def test_tritons_driver_module_comes_from_the_cache_only_whole(tmp_path, monkeypatch, is_damaged):
    found = []

    def preload(folder: Path):
        found.append([path.read_bytes() for path in folder.iterdir()])
        (folder / "cuda_utils.so").write_bytes(b"library")

    monkeypatch.setenv("KBCTL_CACHE", str(tmp_path))
    monkeypatch.setattr(internals, "preload", preload)
    monkeypatch.setattr(triton, "require_triton", lambda emulated: None)
    monkeypatch.setattr(triton, "preload_meta_device", lambda: None)
    LANGUAGES["triton"].preload(emulated=False)
    if is_damaged:
        for path in filter(Path.is_file, tmp_path.rglob("*")):
            os.truncate(path, path.stat().st_size - 1)

    LANGUAGES["triton"].preload(emulated=False)

    assert found == [[], [] if is_damaged else [b"library"]]
