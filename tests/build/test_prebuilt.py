from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pipeline.injection import QUICK_PREBUILD

from kbharness.build.fast.prebuilt import RUNTIME, ensure_prebuilt


def test_present_headers_are_reused(prebuilt: Path) -> None:
    built_at = (prebuilt / RUNTIME).stat().st_mtime_ns

    assert ensure_prebuilt(prebuilt.parents[1], with_cuda=False) == prebuilt
    assert (prebuilt / RUNTIME).stat().st_mtime_ns == built_at


def test_concurrent_callers_build_once_and_clear_a_killed_build(
    prebuilt: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    builds = tmp_path / "builds"
    counted = f"open({str(builds)!r}, 'a').write('+')\n"
    (tmp_path / "sitecustomize.py").write_text(
        counted + QUICK_PREBUILD.format(prebuilt=str(prebuilt))
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "kits" / f"{prebuilt.name}.partial-killed" / "headers").mkdir(parents=True)

    with ThreadPoolExecutor() as pool:
        folders = set(pool.map(lambda _: ensure_prebuilt(tmp_path, with_cuda=False), range(3)))

    assert builds.read_text() == "+"
    assert folders == {tmp_path / "kits" / prebuilt.name}
    assert sorted(path.name for path in (tmp_path / "kits").iterdir()) == [
        prebuilt.name,
        f"{prebuilt.name}.lock",
    ]


def test_a_missing_compiler_is_named(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CXX", "no-such-compiler")

    with pytest.raises(RuntimeError, match="no-such-compiler does not run"):
        ensure_prebuilt(tmp_path, with_cuda=False)


def test_a_failed_build_leaves_no_headers(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    compiler = tmp_path / "broken"
    compiler.write_text('#!/bin/sh\necho "out of order"\ntest "$1" = --version\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))

    with pytest.raises(RuntimeError, match=r"(?s)could not prepare the fast build.*out of order"):
        ensure_prebuilt(tmp_path, with_cuda=False)
    assert [path.suffix for path in (tmp_path / "kits").iterdir()] == [".lock"]
