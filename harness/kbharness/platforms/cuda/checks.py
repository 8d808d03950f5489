"""What `kbctl doctor` asks of an NVIDIA driver, toolkit and torch."""

import re
import subprocess
from pathlib import Path

from kbharness.common.versions import release
from kbharness.errors import UserError
from kbharness.platforms.cuda import driver
from kbharness.platforms.hosted import pci_devices, require_nodes

_NVIDIA = "0x10de"


def check_driver() -> str:
    try:
        count = len(driver.visible_devices())
    except OSError as error:
        nodes = list(Path("/dev").glob("nvidia[0-9]*"))
        require_nodes("NVIDIA GPU", bool(pci_devices(_NVIDIA)), nodes, "--gpus all")
        raise UserError(
            f"The driver does not start ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        ) from error
    return f"for CUDA {driver.driver_version()}, {count} visible"


def check_toolkit(home: Path | None) -> str:
    if home is None:
        raise UserError("nvcc is missing. Install the CUDA toolkit, or set CUDA_HOME to it.")

    def nvcc(option: str) -> str:
        return subprocess.run([home / "bin/nvcc", option], capture_output=True, text=True).stdout

    if not (found := re.search(r"release (\d+\.\d+)", nvcc("--version"))):
        raise UserError(f"{home}/bin/nvcc does not run. Reinstall the CUDA toolkit.")
    _require_driver_for(found[1], "The toolkit")
    known = sorted(map(int, re.findall(r"sm_(\d+)", nvcc("--list-gpu-code"))))
    if known and (gpu := driver.capability()) not in known:
        age, wanted = ("older", "an older") if gpu < known[0] else ("newer", "a newer")
        raise UserError(
            f"The GPU (sm_{gpu}) is {age} than nvcc {found[1]} knows. Install {wanted} toolkit."
        )
    return f"nvcc {found[1]}"


def check_framework() -> str:
    import torch

    if torch.version.cuda is None:
        raise UserError(f"torch {torch.__version__} has no CUDA support. Install a CUDA build.")
    _require_driver_for(torch.version.cuda, f"torch {torch.__version__}")
    return f"torch {torch.__version__}"


def _require_driver_for(version: str, what: str) -> None:
    """Within one major release, code from a newer toolkit runs on an older driver."""
    supported = driver.driver_version()
    if release(version)[0] > release(supported)[0]:
        raise UserError(
            f"{what} is for CUDA {version}, but the driver supports only {supported}. Update the "
            f"driver, or install one for CUDA {release(supported)[0]}."
        )
