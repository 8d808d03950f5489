"""Google's TPUs, through torch_xla."""

import importlib
import os
from pathlib import Path
from types import SimpleNamespace

from kbharness.common.versions import installed, require_same_release
from kbharness.compat.devices import XLA_SYNCHRONIZE
from kbharness.errors import UserError
from kbharness.platforms.base import PLATFORMS
from kbharness.platforms.hosted import Accelerator, HostedPlatform, pci_devices, require_nodes
from kbharness.platforms.timers import CounterTimer

_GOOGLE = "0x1ae0"
# Google's network cards and disks have the same vendor. By PCI device: the name of the type of
# machine, and what a chip adds to the number in that name. A v2 has the ID of a v3.
_CHIPS = {
    "0x0027": ("v3", 2),
    "0x005e": ("v4", 2),
    "0x0062": ("v5p", 2),
    "0x0063": ("v5litepod", 1),
    "0x006f": ("v6e", 1),
    "0x0076": ("tpu7x", 2),
}
_INSTALL = "Install it: pip install 'torch_xla[tpu,pallas]'."


def _chips() -> list[tuple[str, int]]:
    devices = ((card / "device").read_text().strip() for card in pci_devices(_GOOGLE))
    return [_CHIPS[device] for device in devices if device in _CHIPS]


def _accelerator_type() -> dict[str, str]:
    """torch_xla needs this in order to be imported, if it may not ask the metadata server."""
    if os.environ.get("TPU_ACCELERATOR_TYPE") or not (chips := _chips()):
        return {}
    name, each = chips[0]
    return {"TPU_ACCELERATOR_TYPE": f"{name}-{each * len(chips)}"}


def _nodes() -> list[Path]:
    return [*Path("/dev").glob("accel[0-9]*"), *Path("/dev/vfio").glob("[0-9]*")]


@PLATFORMS.register
class Tpu(HostedPlatform):
    """Google's TPUs. A chip admits one process at a time, and its tensors are lazy."""

    name = "tpu"
    exclusive = True
    # By default a TPU rounds the operands of a float32 product to bfloat16.
    operand_loss = 0.72 * 2**-8
    visibility_variable = "TPU_VISIBLE_CHIPS"
    ray_resource = "TPU"
    inherited_variables = (
        *("TPU_VISIBLE_CHIPS", "TPU_LIBRARY_PATH", "TPU_SKIP_MDS_QUERY", "TPU_ACCELERATOR_TYPE"),
        *("TPU_WORKER_ID", "TPU_WORKER_HOSTNAMES", "LIBTPU_INIT_ARGS"),
        # GKE's device plug-in sets these.
        *("TPU_TOPOLOGY", "TPU_TOPOLOGY_ALT", "TPU_TOPOLOGY_WRAP", "TPU_RUNTIME_METRICS_PORTS"),
        "VBAR_CONTROL_SERVICE_URL",
    )
    clocks = ("torch_xla.sync", XLA_SYNCHRONIZE)

    def devices(self) -> list[dict[str, str]]:
        return self.numbered(min(len(_chips()), len(_nodes())))

    def variables(self) -> dict[str, str]:
        # One chip for each process, under the old names and the new.
        bounds = ("CHIPS_PER_PROCESS", "PROCESS", "CHIPS_PER_HOST", "HOST")
        alone = {f"TPU_{name}_BOUNDS": "1,1,1" for name in bounds}
        own = {"PJRT_DEVICE": "TPU", "TPU_LOG_DIR": "disabled"}
        return super().variables() | alone | own | _accelerator_type()

    def open_for_candidate(self) -> Accelerator:
        torch_xla = importlib.import_module("torch_xla")
        xla_model = importlib.import_module("torch_xla.core.xla_model")
        metrics = importlib.import_module("torch_xla.debug.metrics")

        def synchronize() -> None:
            # Tensors are lazy: nothing runs until this asks for every live one.
            torch_xla.sync(wait=True)
            xla_model.wait_device_ops()

        def executed_seconds() -> float:
            # The number of executions and their nanoseconds in all, or None before the first.
            executions = metrics.metric_data("ExecuteTime")
            return float(executions[1]) / 1e9 if executions else 0.0

        place, name = torch_xla.device(), xla_model.xla_device_kind()
        # JAX lowers kernels for the chip that it finds, and must come to it second.
        os.environ["SKIP_MEGASCALE_PJRT_CLIENT"] = "true"
        importlib.import_module("jax").devices()
        generator = SimpleNamespace(manual_seed=torch_xla.manual_seed)
        timer = CounterTimer(executed_seconds, synchronize)
        return Accelerator(place, name, generator, synchronize, timer=timer)

    def device_paths(self) -> list[Path]:
        return [*_nodes(), Path("/dev/vfio/vfio")]

    def toolkit_paths(self) -> list[Path]:
        # libtpu looks up the machine's metadata server as it starts, before sockets are closed off.
        names = ["/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf", "/sys/kernel/iommu_groups"]
        if (service := os.environ.get("VBAR_CONTROL_SERVICE_URL", "")).startswith("unix://"):
            names.append(service.removeprefix("unix://"))
        return [Path(name) for name in [*names, os.environ.get("TPU_LIBRARY_PATH")] if name]

    def versions(self) -> dict[str, str]:
        return installed("torch_xla", "libtpu")

    def check_driver(self) -> str:
        chips = len(_chips())
        require_nodes("TPU", chips > 0, _nodes() if chips else [], "--privileged")
        return super().check_driver()

    def check_toolkit(self) -> str:
        found = os.environ.get("TPU_LIBRARY_PATH") or installed("libtpu").get("libtpu")
        if not found:
            raise UserError(f"libtpu is missing. {_INSTALL}")
        return f"libtpu {found}"

    def check_framework(self) -> str:
        return require_same_release("torch_xla", _INSTALL)
