"""What each platform says of a driver, toolkit or framework that does not fit."""

import pytest

from kbharness.common import versions
from kbharness.errors import UserError
from kbharness.platforms import PLATFORMS, ascend, hosted, intel
from kbharness.platforms.cuda import checks
from kbharness.sandbox import host
from kbharness.sandbox.means import choice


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


def test_a_gpu_that_two_processes_cannot_share_is_explained(tmp_path, monkeypatch):
    def unsupported(_):
        raise OSError("cuIpcGetMemHandle: CUDA_ERROR_NOT_SUPPORTED (801)")

    for name in ("admits_one_process", "open_context", "allocate", "free"):
        monkeypatch.setattr(checks.driver, name, lambda *_: 0)
    monkeypatch.setattr(checks.driver, "export", unsupported)
    monkeypatch.setattr(checks, "WSL_DEVICE", tmp_path / "dxg")
    checks.require_sharing()

    (tmp_path / "dxg").touch()
    with pytest.raises(UserError, match=r"CUDA IPC does not work under this WSL2"):
        checks.require_sharing()
    monkeypatch.setattr(checks.driver, "admits_one_process", lambda: True)
    with pytest.raises(UserError, match=r"exclusive-process mode.*--compute-mode"):
        checks.require_sharing()


def add_card(folder, address, **files):
    (folder / address).mkdir(parents=True)
    for name, value in files.items():
        (folder / address / name).write_text(f"{value}\n")
    return folder / address


@pytest.mark.parametrize(
    ("device", "stated", "expected"),
    [("0x006f", None, "v6e-4"), ("0x005e", None, "v4-8"), ("0x0063", "v5litepod-16", None)],
)
def test_a_tpu_has_a_type_and_keeps_what_gke_says(tmp_path, monkeypatch, device, stated, expected):
    for chip in range(4):
        add_card(tmp_path, f"0000:00:0{chip}.0", vendor="0x1ae0", device=device)
    monkeypatch.setattr(hosted, "_PCI", tmp_path)
    monkeypatch.setenv("TPU_ACCELERATOR_TYPE", stated or "")
    from_gke = {"TPU_TOPOLOGY": "1x1", "VBAR_CONTROL_SERVICE_URL": "unix:///run/vbar.sock"}
    for name, value in from_gke.items():
        monkeypatch.setenv(name, value)
    tpu = PLATFORMS["tpu"]

    environment = host.clean_environment(tpu.inherited_variables, tpu.variables())

    assert environment["TPU_ACCELERATOR_TYPE"] == (stated or expected)
    assert from_gke.items() <= environment.items()
    assert "/run/vbar.sock" in map(str, tpu.toolkit_paths())


def test_an_integrated_gpu_is_used_only_if_intel_has_no_other_here(tmp_path, monkeypatch):
    cards = {"0000:00:02.0": "0x8086", "0000:01:00.0": "0x1002", "0000:03:00.0": "0x8086"}
    for number, (address, vendor) in enumerate(cards.items(), 128):
        card = add_card(tmp_path / "pci", address, vendor=vendor, **{"class": "0x030000"})
        (card / f"drm/renderD{number}").mkdir(parents=True)
        (tmp_path / f"renderD{number}").touch()
    monkeypatch.setattr(hosted, "_PCI", tmp_path / "pci")
    monkeypatch.setattr(intel, "_DRI", tmp_path)

    assert PLATFORMS["intel"].device_paths() == [tmp_path / "renderD130"]
    (tmp_path / "renderD130").unlink()
    assert PLATFORMS["intel"].device_paths() == [tmp_path / "renderD128"]


def test_a_mount_namespace_holds_one_npu_and_holds_it_alone(tmp_path, monkeypatch):
    for number in (2, 3, 10):
        (tmp_path / f"davinci{number}").touch()
    monkeypatch.setattr(ascend, "_DEV", tmp_path)
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "2")
    monkeypatch.setattr(choice, "best", lambda: choice.FALLBACKS["user namespaces"])

    paths = PLATFORMS["ascend"].device_paths()

    assert [path.name for path in paths if path.parent == tmp_path] == ["davinci10"]
    assert PLATFORMS["ascend"].exclusive
