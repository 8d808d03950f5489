import os
import shlex
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from support import CORPUS, job, judge
from torch.utils import cpp_extension

from kbharness.build import jit_cache
from kbharness.build.cache import BuildCache, Outcome
from kbharness.build.diagnostics import first_error
from kbharness.build.extension import Extension
from kbharness.build.stock import steps_of, write_project
from kbharness.formats.record import Status
from kbharness.formats.verdict import Verdict
from kbharness.pipeline.builds import headers

EXTENSION = Extension("fused_ops", {"main.cpp": "int a;"})


def test_the_key_follows_content_flags_and_toolchain():
    others = [replace(EXTENSION, files={"main.cpp": "int b;"}), replace(EXTENSION, cflags=["-O3"])]
    keys = {BuildCache.key(asdict(extension), "kit") for extension in [EXTENSION, *others]}

    assert len(keys | {BuildCache.key(asdict(EXTENSION), "other kit")}) == 4


def test_it_is_bounded_and_keeps_what_was_used_last(tmp_path):
    cache = BuildCache(tmp_path, max_bytes=3500)
    for age, key in enumerate("abc"):
        cache.put(key, Outcome(bytes(1000), "", "fast"))
        os.utime(tmp_path / key, (age, age))
    cache.get("a")

    cache.put("d", Outcome(bytes(1000), "", "fast"))

    assert [key for key in "abcd" if cache.get(key)] == ["a", "c", "d"]


def test_a_short_entry_is_a_miss(tmp_path):
    cache = BuildCache(tmp_path)
    cache.put("a", Outcome(b"library", "", "fast"))
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-1])

    assert cache.get("a") is None


def test_writers_never_show_a_reader_half_an_entry(tmp_path):
    def write_and_read(number):
        cache = BuildCache(tmp_path)
        cache.put("a", Outcome(bytes([number]) * 10**6, "", "fast"))
        return len(set(cache.get("a").library))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, range(32))) == {1}


def test_answers_that_share_a_name_get_their_own_builds_and_a_repeat_compiles_nothing():
    task = (CORPUS / "tasks" / "relu.py").read_text().replace("2047", "9")
    right = (CORPUS / "cases" / "cpp" / "relu_loop.py").read_text()
    broken = (CORPUS / "cases" / "cpp" / "relu_missing_semicolon.py").read_text()
    answers = {"right": right, "wrong": right.replace("< 0.0f", "> 0.0f"), "broken": broken}
    jobs = [job(name, task, code) for name, code in answers.items()]

    first, again = judge(jobs, timed=False), judge(jobs, timed=False)

    statuses = [Status.PASSED, Status.WRONG_OUTPUT, Status.BUILD_FAILED]
    assert [first[name].status for name in answers] == statuses
    assert [record.attempt for record in first.values()] == [1] * 3
    assert [again[name].status for name in answers] == statuses
    assert [record.findings.build_cached for record in again.values()] == [True] * 3
    assert again["broken"].message.startswith("line 9: expected")


@pytest.mark.slow
def test_a_repeated_sweep_compiles_no_triton():
    task = (CORPUS / "tasks" / "relu.py").read_text().replace("2047", "3")
    answers = {
        name: (CORPUS / "cases/triton" / f"{name}.py").read_text() + f"# {uuid.uuid4()}"
        for name in ("relu_plain", "relu_bad_block")
    }
    jobs = [job(name, task, code, "triton") for name, code in answers.items()]

    first, again = judge(jobs), judge(jobs)

    for records, is_repeat in ((first, False), (again, True)):
        assert records["relu_plain"].status is Status.PASSED
        assert records["relu_bad_block"].status is Status.BUILD_FAILED
        assert [record.findings.build_cached for record in records.values()] == [is_repeat] * 2
    assert again["relu_bad_block"].message == first["relu_bad_block"].message


def test_triton_finds_its_kernels_in_a_cache_that_was_carried_elsewhere(tmp_path, monkeypatch):
    from triton.runtime.cache import FileCacheManager

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "first"))
    manager = FileCacheManager("key")
    manager.put_group("k.json", {"k.cubin": manager.put(b"code", "k.cubin")})
    packed = jit_cache.pack(tmp_path / "first")
    shutil.rmtree(tmp_path / "first")

    jit_cache.unpack(packed, tmp_path / "second")

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "second"))
    assert Path(FileCacheManager("key").get_group("k.json")["k.cubin"]).read_bytes() == b"code"


def test_an_error_is_placed_on_the_right_one_of_two_equal_lines():
    kernel = "void f() {\n  x += 1;\n}\nvoid g() {\n  x += 1;\n}"
    log = 'cuda.cu(6): error: identifier "x" is undefined'

    message = first_error(log, {"cuda.cu": f"#include <a>\n{kernel}"}, f'\nS = """\n{kernel}"""')

    assert message == 'line 7: identifier "x" is undefined\n    x += 1;'


def test_torch_may_be_installed_under_a_path_with_spaces(tmp_path, monkeypatch):
    monkeypatch.setattr(cpp_extension, "TORCH_LIB_PATH", "/my projects/torch/lib")

    write_project(EXTENSION, tmp_path)

    assert "-L/my projects/torch/lib" in shlex.split(steps_of(tmp_path)[-1].command)


def test_headers_that_cannot_be_built_are_our_fault_and_tried_again_later(tmp_path, monkeypatch):
    failing = Mock(side_effect=RuntimeError("could not prepare the fast build:\nno linker"))
    monkeypatch.setattr(headers, "ensure_prebuilt", failing)
    prebuilt = headers.PrebuiltHeaders(tmp_path)

    for _ in range(3):
        with pytest.raises(Verdict) as raised:
            prebuilt.folder(with_cuda=False)

    assert (raised.value.status, raised.value.log) == (Status.UNJUDGED, "no linker")
    assert failing.call_count == 2

    monkeypatch.setattr(headers, "_RETRY_SECONDS", 0)
    failing.side_effect = None
    assert prebuilt.folder(with_cuda=False) is failing.return_value
