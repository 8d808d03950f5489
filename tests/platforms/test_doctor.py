"""`kbctl doctor`, and what it says of each kind of broken machine."""

import json
import os
import subprocess
import sys

import pytest
from support import kbctl

from kbctl.diagnostics import conformance
from kbharness.common import versions
from kbharness.errors import UserError
from kbharness.languages import LANGUAGES
from kbharness.platforms import PLATFORMS, hosted
from kbharness.platforms.cuda import checks


def doctor(*options, **more):
    ended = kbctl("doctor", "--json", *options, **more)
    return ended.returncode, json.loads(ended.stdout)


@pytest.mark.parametrize(
    "language",
    [
        pytest.param(name, marks=pytest.mark.xdist_group(name))
        for name in ("cpp", "triton", "pallas", "sycl")
    ],
)
def test_cpu_conforms(language):
    try:
        LANGUAGES[language].require_toolchain()
    except UserError as error:
        pytest.skip(str(error))

    code, checks = doctor("--conformance", "--platform", "cpu", "--language", language)

    assert [check for check in checks if check["result"] != "ok"] == []
    assert (code, len(checks)) == (0, 4 + len(conformance.CASES))


@pytest.mark.parametrize("platform", ["cuda", "tpu", "intel", "ascend"])
def test_it_stops_at_a_missing_driver(platform):
    if PLATFORMS[platform].devices():
        pytest.skip(f"this machine has a {platform} device")

    code, checks = doctor("--platform", platform)

    assert code == 1
    assert [(check["name"], check["result"]) for check in checks] == [("driver", "failed")]


def test_a_missing_compiler_is_named_and_never_judged(tmp_path):
    without_tools = os.environ | {"CXX": str(tmp_path / "absent++")}

    code, checks = doctor("--platform", "cpu", "--language", "cpp", env=without_tools)

    assert (code, checks[-1]["result"]) == (1, "failed")
    assert "Install g++" in checks[-1]["detail"]


def test_a_language_must_run_on_the_platform():
    ended = kbctl("doctor", "--platform", "tpu", "--language", "sycl")

    assert ended.returncode == 2
    assert "sycl does not run on tpu" in ended.stderr


@pytest.mark.parametrize(
    ("nvcc", "driver", "gpu", "words"),
    [
        ("13.0", "12.4", 90, "the driver supports only 12.4"),
        ("12.4", "13.0", 100, "sm_100\\) is newer than nvcc 12.4 knows"),
        ("13.0", "13.0", 70, "sm_70\\) is older than nvcc 13.0 knows"),
        ("12.8", "12.4", 90, None),
    ],
)
def test_driver_toolkit_and_gpu_must_fit(tmp_path, monkeypatch, nvcc, driver, gpu, words):
    program = tmp_path / "bin" / "nvcc"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho 'tools, release {nvcc}, V0'; echo sm_75 sm_80 sm_90\n")
    program.chmod(0o755)
    monkeypatch.setattr(driver, "driver_version", lambda: driver)
    monkeypatch.setattr(driver, "capability", lambda: gpu)

    if words:
        with pytest.raises(UserError, match=words):
            checks.check_toolkit(tmp_path)
    else:
        assert checks.check_toolkit(tmp_path) == f"nvcc {nvcc}"


@pytest.mark.parametrize(
    ("platform", "card", "flag"),
    [
        ("cuda", {"vendor": "0x10de"}, "--gpus"),
        ("tpu", {"vendor": "0x1ae0", "device": "0x0063"}, "--privileged"),
        ("intel", {"vendor": "0x8086", "class": "0x030000"}, "--device /dev/dri"),
        ("ascend", {"vendor": "0x19e5", "class": "0x120000"}, "--device /dev/davinci0"),
    ],
)
def test_a_container_without_the_device_is_told_the_flag(
    tmp_path, monkeypatch, platform, card, flag
):
    if PLATFORMS[platform].devices():
        pytest.skip(f"this machine has a {platform} device")
    (tmp_path / "0000:01:00.0").mkdir()
    for name, value in card.items():
        (tmp_path / "0000:01:00.0" / name).write_text(f"{value}\n")
    monkeypatch.setattr(hosted, "_PCI", tmp_path)

    with pytest.raises(UserError, match=flag):
        PLATFORMS[platform].check_driver()


def test_an_adapter_must_fit_torch(monkeypatch):
    monkeypatch.setattr(versions, "installed", lambda *_: {"torch": "2.13.0", "torch_xla": "2.9.0"})

    with pytest.raises(UserError, match=r"Install torch 2\.9"):
        PLATFORMS["tpu"].check_framework()


def test_listing_platforms_and_languages_imports_no_vendor_stack():
    code = (
        "import sys, kbctl.cli.main, kbctl.diagnostics.doctor\n"
        "print({'torch', 'jax', 'numpy', 'triton'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
