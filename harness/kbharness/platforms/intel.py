"""Intel's GPUs, through torch.xpu."""

import ctypes
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from kbharness.common.versions import installed
from kbharness.compat.devices import XPU_SYNCHRONIZE
from kbharness.errors import UserError
from kbharness.platforms.base import PLATFORMS, Device
from kbharness.platforms.hosted import (
    Accelerator,
    HostedPlatform,
    pci_devices,
    require_access,
    require_nodes,
)
from kbharness.platforms.timers import EventTimer

_INTEL, _DISPLAY_CLASS = "0x8086", "0x03"
_DRI = Path("/dev/dri")
# The PCI address of every integrated GPU.
_INTEGRATED = "0000:00:02.0"
_USUAL_COMPILER = "/opt/intel/oneapi/compiler/latest/bin"
# The largest last-level cache of any: a Max 1550 has 204 MB for each of its two stacks.
_CACHE_BYTES = 204 * 2**20


def compiler() -> Path | None:
    found = shutil.which("icpx") or shutil.which("icpx", path=_USUAL_COMPILER)
    return Path(found).resolve() if found else None


def require_compiler() -> Path:
    if not (found := compiler()):
        raise UserError(
            "sycl needs icpx on PATH. Source oneAPI's setvars.sh, or install conda-forge's "
            "dpcpp_linux-64 and intel-opencl-rt."
        )
    return found


@cache
def compiler_version() -> str:
    banner = subprocess.run([require_compiler(), "--version"], capture_output=True, text=True)
    if not (version := re.search(r"\d+\.\d+\.\d+", banner.stdout)):
        raise UserError(f"icpx does not run: {banner.stderr.strip()[-300:]} Reinstall oneAPI.")
    return version[0]


def _cards() -> list[Path]:
    return pci_devices(_INTEL, _DISPLAY_CLASS)


def _nodes() -> list[Path]:
    """Those of the discrete GPUs or, if there is none, that of the processor's own."""
    found = {_DRI / node.name: card for card in _cards() for node in card.glob("drm/renderD*")}
    present = sorted(node for node in found if node.exists())
    return [node for node in present if found[node].name != _INTEGRATED] or present


@PLATFORMS.register
class Intel(HostedPlatform):
    """Intel's GPUs, selected through Level Zero."""

    name = "intel"
    device_words = "an Intel GPU"
    visibility_variable = "ZE_AFFINITY_MASK"
    ray_resource = "GPU"
    inherited_variables = ("ZE_AFFINITY_MASK", "ZE_FLAT_DEVICE_HIERARCHY", "OCL_ICD_FILENAMES")
    clocks = ("torch.xpu.synchronize", XPU_SYNCHRONIZE)
    caveats = (
        *HostedPlatform.caveats,
        "timing: work left running on a queue of the answer's own may not be counted",
    )

    def devices(self) -> list[dict[str, str]]:
        return self.numbered(len(_nodes()))

    def is_own_device(self, file: Path) -> bool:
        return file.name in [node.name for node in _nodes()]

    def open(self) -> Device:
        require_access(_nodes())
        return super().open()

    def open_for_candidate(self) -> Accelerator:
        import torch

        torch.xpu.init()
        name, generator = torch.xpu.get_device_name(0), torch.xpu.default_generators[0]
        place = torch.device("xpu", 0)
        timer = EventTimer(torch.xpu.Event, torch.xpu.synchronize)
        return Accelerator(place, name, generator, torch.xpu.synchronize, _CACHE_BYTES, timer)

    def device_paths(self) -> list[Path]:
        return _nodes()

    def toolkit_paths(self) -> list[Path]:
        # Level Zero lists this to find the devices.
        return [_DRI / "by-path"]

    def versions(self) -> dict[str, str]:
        return installed("triton-xpu")

    def check_driver(self) -> str:
        require_nodes("Intel GPU", bool(_cards()), _nodes(), "--device /dev/dri")
        try:
            ctypes.CDLL("libze_intel_gpu.so.1")
        except OSError as error:
            raise UserError(
                f"Level Zero's driver does not load ({error}). Install libze-intel-gpu1."
            ) from error
        return super().check_driver()

    def check_toolkit(self) -> str:
        return f"icpx {compiler_version()}"

    def check_framework(self) -> str:
        import torch

        # Such as "20250302".
        if not (built_with := torch.version.xpu):
            raise UserError(
                f"torch {torch.__version__} has no XPU support. Install it from "
                "https://download.pytorch.org/whl/xpu."
            )
        if built_with[:4] != compiler_version()[:4]:
            raise UserError(
                f"torch was built with oneAPI {built_with[:4]}, whose libsycl does not fit icpx "
                f"{compiler_version()}. Install oneAPI {built_with[:4]}."
            )
        return super().check_framework()
