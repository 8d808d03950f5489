"""One call of the candidate as the judge sees it: inputs in, output out, and the judge's clock."""

import math
import statistics
from contextlib import ExitStack
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Generic, TypeVar

import torch

from kbharness.formats.messages import Reply, Request
from kbharness.formats.messages.candidate import (
    Arm,
    Attach,
    Buffer,
    Collect,
    Collected,
    Prepare,
    ReleaseCachedMemory,
    TimeCall,
    Timed,
    WatchCall,
    Watched,
)
from kbharness.formats.messages.outline import Outline
from kbharness.judge.link.conversation import Conversation
from kbharness.platforms import Device
from kbharness.problems.models import is_short
from kbharness.sandbox import packing
from kbharness.sandbox.switch import Switch

_CALIBRATION_CALLS = 5
# Other threads that use more CPU than this just before or after the clock were working.
_BUSY_SECONDS = 20e-6

Report = TypeVar("Report", Timed, Watched)


@dataclass(frozen=True)
class Returned:
    """What a call left in the shared buffers. These views are valid until the next call."""

    output: Any
    inputs: list[Any]


@dataclass(frozen=True)
class _Round(Generic[Report]):
    """The candidate's reports on one call, and the judge's own readings of it."""

    returned: Returned
    report: Report
    collected: Collected
    # Around the request that runs the model, and from the inputs' arrival to the output's.
    call_seconds: float
    exchange_seconds: float


@dataclass(frozen=True)
class _Slack:
    """The most that the judge's two readings may exceed an honest report."""

    call: float = math.inf
    exchange: float = math.inf


class Exchange:
    """Makes calls in a candidate process, through two buffers that the judge owns.

    Between calls the candidate is paused, so it can neither race a check nor slow the baseline.
    """

    def __init__(
        self, conversation: Conversation, switch: Switch, device: Device, cleanup: ExitStack
    ) -> None:
        """`cleanup` frees the buffers, and must be unwound only once the candidate is gone."""
        self._conversation = conversation
        self._switch = switch
        self._device = device
        self._cleanup = cleanup
        self._buffers: dict[Buffer, torch.Tensor] = {}
        self._slack = _Slack()
        self._last_seconds = math.inf
        # Leave this off if an extra call could change what later calls return.
        self.may_warm_up = False
        self._probe = torch.zeros(1, device=device.torch_device)

    def ask(self, request: Request[Reply]) -> Reply:
        self._switch.resume()
        reply = self._conversation.ask(request)
        self._switch.pause()
        return reply

    def release_cached_memory(self) -> None:
        self.ask(ReleaseCachedMemory())

    def reserve(self, name: Buffer, value: Any) -> None:
        """Make sure that the buffer of this name can hold such a value."""
        size = packing.packed_size(value)
        if name in self._buffers and len(self._buffers[name]) >= size:
            return
        shared = self._device.share(size)
        self._cleanup.callback(shared.release)
        self._buffers[name] = shared.tensor
        self._device.synchronize()
        descriptors = [] if shared.descriptor is None else [shared.descriptor]
        self.ask(Attach(name, size, shared.handle, descriptors))

    def calibrate(self) -> None:
        """Time calls that do nothing, while the process still runs only our code."""
        calls, exchanges = [], []
        for _ in range(_CALIBRATION_CALLS):
            made = self._round(TimeCall(), [], seed=0, flush=True, warm_up=False)
            self._last_seconds = self._bounded(made)
            calls.append(made.call_seconds - self._last_seconds)
            exchanges.append(made.exchange_seconds - self._last_seconds)
        self._slack = _Slack(
            2 * statistics.median(calls) + 20e-6, 1.5 * statistics.median(exchanges) + 200e-6
        )

    def send(self, value: Any) -> Outline:
        """Put a value in the input buffer, for a request that refers to it."""
        self.reserve("inputs", value)
        outline = packing.pack(value, self._buffers["inputs"])
        self._device.synchronize()
        return outline

    def call(self, inputs: list[Any], seed: int, flush: bool) -> tuple[Returned, float]:
        """What the model returned, and the seconds that it took."""
        warm_up = self.may_warm_up and is_short(self._last_seconds)
        made = self._round(TimeCall(), inputs, seed, flush, warm_up)
        self._last_seconds = self._bounded(made)
        return made.returned, self._last_seconds

    def watch(
        self, inputs: list[Any], seed: int, flush: bool, ablate: bool
    ) -> tuple[Returned, Watched]:
        """What the model returned, and what its own kernels had to do with that."""
        made = self._round(WatchCall(ablate), inputs, seed, flush, warm_up=False)
        return made.returned, made.report

    def _round(
        self, run: Request[Report], inputs: list[Any], seed: int, flush: bool, warm_up: bool
    ) -> _Round[Report]:
        ask = self._conversation.ask
        self.reserve("inputs", inputs)
        outline, copies = packing.lay_out(inputs, self._buffers["inputs"])
        self._switch.resume()
        ask(Prepare(outline, warm_up))
        # Only now do the new values exist anywhere that the candidate can see.
        packing.fill(copies)
        self._device.synchronize()
        opened = perf_counter()
        ask(Arm(seed, flush))
        started = perf_counter()
        report = ask(run)
        stopped = perf_counter()
        collected = ask(Collect())
        self._switch.pause()
        # Any work that the candidate left running on the device delays this addition.
        self._probe.add_(1)
        self._device.synchronize()
        closed = perf_counter()
        returned = Returned(
            output=packing.unpack(collected.outline, self._buffers["outputs"]),
            inputs=packing.unpack(outline, self._buffers["inputs"]),
        )
        return _Round(returned, report, collected, stopped - started, closed - opened)

    def _bounded(self, made: _Round[Timed]) -> float:
        """The reported time plus work done around it, and never far below our own readings."""
        seconds, call_bound = (
            max(made.report.seconds, 0),
            0.98 * made.call_seconds - self._slack.call,
        )
        if self._device.hosted:
            # Transfers, and the threads that make them, fill the time around the call.
            return max(seconds, call_bound, 1e-6)
        if made.report.early > _BUSY_SECONDS:
            seconds += made.report.early
        if made.collected.late > _BUSY_SECONDS:
            seconds += max(made.collected.since_stop, 0)
        return max(seconds, call_bound, 0.98 * made.exchange_seconds - self._slack.exchange, 1e-6)
