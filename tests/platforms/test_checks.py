"""What each platform says of a driver, toolkit or framework that does not fit."""

import pytest

from kbharness.common import versions
from kbharness.errors import UserError
from kbharness.platforms import PLATFORMS, hosted
from kbharness.platforms.cuda import checks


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
    monkeypatch.setattr(checks.driver, "driver_version", lambda: driver)
    monkeypatch.setattr(checks.driver, "capability", lambda: gpu)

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
