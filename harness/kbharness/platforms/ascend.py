"""Huawei's Ascend NPUs, through torch_npu."""

import importlib
import os
import re
from pathlib import Path

from kbharness.common.versions import installed, require_same_release
from kbharness.compat.devices import NPU_SYNCHRONIZE
from kbharness.errors import UserError
from kbharness.platforms.base import PLATFORMS, Device
from kbharness.platforms.hosted import Accelerator, HostedPlatform, pci_devices, require_nodes
from kbharness.platforms.timers import EventTimer
from kbharness.sandbox.means import choice

# Where a candidate's operator is installed, under its own folder.
OWN_OPERATORS = Path("opp/vendors/customize")

_HUAWEI, _ACCELERATOR_CLASS = "0x19e5", "0x12"
_DEFAULT_CHIP = "Ascend910B2"
_DEV = Path("/dev")
_DRIVER = Path("/usr/local/Ascend/driver")
_SHARED_NODES = ("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")
# The L2 cache of a 910B.
_CACHE_BYTES = 192 * 2**20


def toolkit_home() -> Path:
    home = os.environ.get("ASCEND_HOME_PATH")
    if not home or not Path(home).is_dir():
        raise UserError("ascendc needs CANN. Install its toolkit, and source its set_env.sh.")
    return Path(home).resolve()


def toolkit_version() -> str:
    for name in ("compiler/version.info", "toolkit/version.info", "opp/version.info"):
        if version := _stated_version(toolkit_home() / name):
            return version
    return toolkit_home().name


def _stated_version(path: Path) -> str | None:
    stated = re.search(r"^Version=(.+)", path.read_text(), re.MULTILINE) if path.exists() else None
    return stated[1] if stated else None


def _nodes() -> list[Path]:
    return sorted(_DEV.glob("davinci[0-9]*"), key=lambda node: (len(node.name), node.name))


def _has_own_mounts() -> bool:
    """The driver gives each NPU in a mount namespace's /dev to that namespace alone."""
    means = choice.best()
    return isinstance(means, choice.Means) and means.namespaces


@PLATFORMS.register
class Ascend(HostedPlatform):
    """Huawei's Ascend NPUs, with the CANN toolkit."""

    name = "ascend"
    device_words = "a Huawei Ascend NPU"
    visibility_variable: str = "ASCEND_RT_VISIBLE_DEVICES"
    ray_resource = "NPU"
    inherited_variables = (
        *("ASCEND_RT_VISIBLE_DEVICES", "ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "SOC_VERSION"),
        *("ASCEND_OPP_PATH", "ASCEND_AICPU_PATH", "TOOLCHAIN_HOME", "CMAKE_PREFIX_PATH"),
    )
    clocks = ("torch_npu.npu.synchronize", NPU_SYNCHRONIZE)

    @property
    def exclusive(self) -> bool:  # type: ignore[override]
        return _has_own_mounts()

    def devices(self) -> list[dict[str, str]]:
        return self.numbered(len(_nodes()))

    def variables(self) -> dict[str, str]:
        # Or importing torch would load torch_npu into the judge and the parent of every fork.
        return super().variables() | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}

    def architecture(self, device: Device | None) -> str:
        return os.environ.get("SOC_VERSION") or _DEFAULT_CHIP

    def open_for_candidate(self) -> Accelerator:
        import torch

        # CANN reads this once, at the first operator. Precompiling has filled the folder by now.
        os.environ["ASCEND_CUSTOM_OPP_PATH"] = str(OWN_OPERATORS.absolute())
        if len(_nodes()) == 1:
            # CANN counts only the devices that it can see.
            os.environ[self.visibility_variable] = "0"
        npu = importlib.import_module("torch_npu").npu
        npu.set_device(0)
        place = torch.device("npu", 0)
        timer = EventTimer(npu.Event, npu.synchronize)
        return Accelerator(place, npu.get_device_name(), npu, npu.synchronize, _CACHE_BYTES, timer)

    def device_paths(self) -> list[Path]:
        nodes, chosen = _nodes(), os.environ.get(self.visibility_variable, "")
        if _has_own_mounts() and chosen.isdigit():
            nodes = nodes[int(chosen) :][:1]
        return [*nodes, *map(Path, _SHARED_NODES)]

    def toolkit_paths(self) -> list[Path]:
        settings = ("/etc/ascend_install.info", "/etc/Ascend", "/etc/os-release")
        return [_DRIVER.parent, Path("/usr/local/dcmi"), *map(Path, settings)]

    def versions(self) -> dict[str, str]:
        driver = _stated_version(_DRIVER / "version.info")
        return installed("torch_npu", "triton-ascend") | (
            {"ascend_driver": driver} if driver else {}
        )

    def check_driver(self) -> str:
        attached = bool(pci_devices(_HUAWEI, _ACCELERATOR_CLASS))
        flags = " ".join(f"--device {node}" for node in ("/dev/davinci0", *_SHARED_NODES))
        require_nodes("Ascend NPU", attached, _nodes(), flags)
        if not (_DRIVER / "lib64").is_dir():
            raise UserError(f"The driver's libraries are missing. Mount or install {_DRIVER}.")
        return super().check_driver()

    def check_toolkit(self) -> str:
        return f"CANN {toolkit_version()}"

    def check_framework(self) -> str:
        return require_same_release("torch_npu", "Install the release that your CANN lists.")
