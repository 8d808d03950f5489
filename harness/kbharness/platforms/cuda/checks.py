"""What `kbctl doctor` asks of an NVIDIA driver, toolkit and torch."""

import re
import subprocess
import sys
from pathlib import Path

from kbharness.common.versions import release
from kbharness.errors import UserError
from kbharness.platforms.cuda import driver
from kbharness.platforms.hosted import pci_devices, require_nodes

_NVIDIA = "0x10de"
# Under WSL2, the only device file.
WSL_DEVICE = Path("/dev/dxg")
_ATTACH = (
    "import sys, kbharness.platforms.cuda.driver as d; d.open_context(); d.attach(sys.argv[1])"
)


def check_driver() -> str:
    try:
        count = len(driver.visible_devices())
    except OSError as error:
        nodes = [*Path("/dev").glob("nvidia[0-9]*"), *filter(Path.exists, [WSL_DEVICE])]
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


def require_sharing() -> None:
    """The judge and the candidate both open the GPU, and map the same memory."""
    is_exclusive = driver.admits_one_process()
    # Trying takes a second, so it is done only where there is reason to doubt.
    if not (is_exclusive or WSL_DEVICE.exists()) or _can_share_memory():
        return
    if is_exclusive:
        raise UserError(
            "The GPU is in exclusive-process mode, but the judge and the answer each need a "
            "context on it. Run `nvidia-smi --compute-mode=DEFAULT` as root."
        )
    raise UserError(
        "CUDA IPC does not work under this WSL2 driver, and the judge passes tensors to the "
        "answer with it. Update the Windows driver, use native Linux, or pass --build-only."
    )


def _can_share_memory() -> bool:
    driver.open_context()
    pointer = driver.allocate(2**21)
    try:
        command = [sys.executable, "-P", "-c", _ATTACH, driver.export(pointer)]
        return not subprocess.run(command, capture_output=True).returncode
    except OSError:
        return False
    finally:
        driver.free(pointer)


def _require_driver_for(version: str, what: str) -> None:
    """Within one major release, code from a newer toolkit runs on an older driver."""
    supported = driver.driver_version()
    if release(version)[0] > release(supported)[0]:
        raise UserError(
            f"{what} is for CUDA {version}, but the driver supports only {supported}. Update the "
            f"driver, or install one for CUDA {release(supported)[0]}."
        )
