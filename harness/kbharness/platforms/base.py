"""What the judge needs from a kind of device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kbharness.common.registry import Registry
from kbharness.errors import UserError
from kbharness.formats.findings import Kernel
from kbharness.formats.record import Status
from kbharness.platforms.profilers import Profiler
from kbharness.platforms.timers import Timer

if TYPE_CHECKING:
    import torch

# Cutting an operand to TF32 shrinks it by up to 2^-10, or 0.72 of that over all mantissas.
# Tensor cores truncate unless asked to round, so this is the larger of the two errors.
TF32_LOSS = 0.72 * 2**-10

# By torch's type of device, a quicker way to compare two flat tensors at a relative tolerance.
# It gives None, or rows of doubles for parts of them. Each row has the sums of the squared errors,
# the squared expected values and their products, the number of unmatched NaNs and infinities, and
# the `peak`, `excess` and `allclose` of a `Gap`.
FUSED_ERRORS: dict[str, Callable[[torch.Tensor, torch.Tensor, float], torch.Tensor | None]] = {}


@dataclass(frozen=True)
class Memory:
    """Bytes of the device: in all, free, and held by this process's allocator but not in use."""

    total: int
    free: int
    used_here: int = 0
    cached_here: int = 0


@dataclass(frozen=True)
class SharedBuffer:
    """Bytes that the judge owns and a candidate process can map, by handle or by descriptor."""

    tensor: torch.Tensor
    release: Callable[[], None]
    handle: str = ""
    descriptor: int | None = None


class Device(ABC):
    """One open device. The judge and each candidate process open their own."""

    torch_device: torch.device
    generator: torch.Generator
    name: str
    # Equal for two processes on the same hardware; None if they may share it.
    identity: str | None = None
    # Elements per step of a comparison: enough to hide launches, few enough to stay in cache.
    chunk: int = 2**24
    # Waits for every stream. An attribute, so that it can be a builtin that nobody can patch.
    synchronize: Callable[[], None]
    # Whether the judge works on the host, and only candidate processes use the accelerator.
    hosted = False
    # Whether several answers may use it at once. If their work on it can outlast a pause of their
    # processes, `falls_idle` must notice.
    can_overlap = False
    # What times a call. The default is the host's clock.
    timer = Timer()

    @abstractmethod
    def flush_cache(self) -> None: ...

    @abstractmethod
    def memory(self) -> Memory: ...

    @abstractmethod
    def share(self, size: int) -> SharedBuffer:
        """Allocate a buffer on its own, so that its handle exposes nothing else."""

    @abstractmethod
    def attach(self, size: int, handle: str, descriptor: int | None) -> torch.Tensor:
        """Map, as bytes, a buffer that the judge shares."""

    def upload(self, shared: Any) -> Any:
        """Nested tensors from a shared buffer, where a model can use them."""
        return shared

    def download(self, value: Any) -> Any:
        """Nested tensors from a model, where they can be copied into a shared buffer."""
        return value

    def warm_up(self) -> None:  # noqa: B027
        """Load what most candidates will need, while the device judges another."""

    def release_cached_memory(self) -> None:  # noqa: B027
        """Give what the allocator holds in reserve back to the device."""

    def allow_tf32(self, allowed: bool) -> None:  # noqa: B027
        """Choose whether matmul and convolution may round their operands."""

    def in_view_of_profilers(self) -> AbstractContextManager[object]:
        return nullcontext()

    def falls_idle(self, seconds: float) -> bool:
        """Wait up to this long for the work of all other processes to end."""
        return True

    def can_add(self) -> bool:
        import torch

        try:
            return int(self.upload(torch.arange(1000)).to(self.torch_device).sum()) == 499_500
        except RuntimeError:
            return False

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError)


class Platform(ABC):
    """A kind of device, such as NVIDIA's GPUs: how to find, open and check one.

    The `kbctl` command loads every platform, so import torch only inside methods.
    """

    name: str
    # How a prompt names the device, to a language that was ported to it.
    device_words: str | None = None
    default_size = "full"
    # Variables that reach the harness from the user's environment.
    inherited_variables: tuple[str, ...] = ()
    # The variable that selects devices. It is empty until the fork, so that no import finds one.
    visibility_variable: str | None = None
    # The resource by which a Ray cluster counts these devices.
    ray_resource: str | None = None
    # Dotted names of this platform's timers, which a candidate must leave alone.
    clocks: tuple[str, ...] = ()
    # Whether the device admits only one process at a time.
    exclusive = False
    # Whether the device is the host's own cores, each of which can judge when nothing is timed.
    is_host = False
    # The relative error that matmul and convolution may give their operands.
    operand_loss = TF32_LOSS
    # Each strict rule that holds only in part here, for the record.
    caveats: tuple[str, ...] = ()

    @abstractmethod
    def devices(self) -> list[dict[str, str]]:
        """For each visible device, the variables that select it. Never imports torch."""

    @abstractmethod
    def open(self) -> Device:
        """Raises UserError if the device cannot be used."""

    def open_for_candidate(self) -> Device:
        return self.open()

    def preload(self) -> None:  # noqa: B027
        """Load, before any fork and without opening a device, what every process will need."""

    def variables(self) -> dict[str, str]:
        """What to set in the harness's environment."""
        return {}

    def architecture(self, device: Device | None) -> str:
        """What compilers should target. There is no device under --build-only."""
        return ""

    def device_paths(self) -> list[Path]:
        """What a candidate process must be able to write in order to use the device."""
        return []

    def is_own_device(self, file: Path) -> bool:
        """Whether a device file with the usual name is one to use, and not another vendor's."""
        return True

    def toolkit_paths(self) -> list[Path]:
        """What compilers and candidates must be able to read."""
        return []

    def versions(self) -> dict[str, str]:
        return {}

    def profilers(self, status: Status, kernels: list[Kernel]) -> list[Profiler] | None:
        """The tools that can say more about an answer with this verdict. None if it has none."""
        return None

    # What `kbctl doctor` asks, in this order. Each says what it found, or raises UserError with
    # the fix.

    def check_driver(self) -> str:
        if not (count := len(self.devices())):
            raise UserError(f"No {self.name} device is visible. Check its driver.")
        return f"{count} visible"

    def check_toolkit(self) -> str:
        return "none of its own"

    def check_framework(self) -> str:
        import torch

        return f"torch {torch.__version__}"

    def check_device(self) -> str:
        device = self.open_for_candidate()
        if not device.can_add():
            raise UserError(f"{device.name} cannot add. Reset or replace it.")
        return device.name


PLATFORMS: Registry[Platform] = Registry("platform")
