"""One call of the candidate as the judge sees it: inputs in, output out, and the judge's clock."""

import math
import resource
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from time import perf_counter, thread_time
from typing import Any, Generic, TypeVar

import torch

from kbharness.formats.messages import Reply, Request
from kbharness.formats.messages.candidate import (
    Arm,
    Attach,
    Buffer,
    Collect,
    Collected,
    DescribeTimer,
    Pass,
    Prepare,
    ReadTimer,
    ReleaseCachedMemory,
    TimeCall,
    Timed,
    TimerDescribed,
    WatchCall,
    Watched,
)
from kbharness.formats.messages.outline import Outline
from kbharness.judge.link.conversation import Conversation
from kbharness.judge.timing.pairs import Reading
from kbharness.platforms import Device
from kbharness.platforms.timers import CpuTimer
from kbharness.problems.models import needs_warm_up
from kbharness.sandbox import packing
from kbharness.sandbox.arguments import PickledInputs
from kbharness.sandbox.switch import Switch

_CALIBRATION_CALLS, _CALIBRATED_FOR_SECONDS = 5, 60.0
_SLACK = 1.5
# Other threads that use more CPU than this just before or after the clock were working.
_BUSY_SECONDS = 20e-6
# Losing this much time to other programs between two calls shows that the core is shared.
_DISTURBED_SECONDS = 1e-3

Report = TypeVar("Report", Timed, Watched)


@dataclass(frozen=True)
class Returned:
    """What a call left in the shared buffers. These views are valid until the next call."""

    output: Any
    inputs: list[torch.Tensor]


@dataclass(frozen=True)
class _Spans:
    """Seconds around the request that runs the model, and from inputs' arrival to the output's."""

    call: float = math.inf
    exchange: float = math.inf


@dataclass(frozen=True)
class _Calibration:
    """What the judge's clocks read for a call that does nothing."""

    # The most that the judge's readings may exceed an honest report, besides the output's copy.
    wall: _Spans = _Spans()
    cpu: _Spans = _Spans()
    # The quickest such call, less its head start.
    idle_seconds: float = math.inf
    expiry: float = 0.0


_calibrations: dict[Device, _Calibration] = {}


@dataclass(frozen=True)
class _Round(Generic[Report]):
    """The candidate's reports on one call, and the judge's own readings of it."""

    returned: Returned
    report: Report
    collected: Collected
    # On the judge's clock, and in the CPU time that the system has charged the candidate.
    wall: _Spans
    cpu: _Spans
    # The timer's head start, which all of the host's readings include.
    head_start: float
    # Whether other programs took the core from the judge just before.
    is_disturbed: bool


class Exchange:
    """Makes calls in a candidate process, through two buffers that the judge owns.

    Between calls the candidate is paused, so it can neither race a check nor slow the baseline.
    """

    def __init__(
        self,
        conversation: Conversation,
        switch: Switch,
        cpu_clock: Callable[[], float],
        device: Device,
        cleanup: ExitStack,
    ) -> None:
        """`cleanup` frees the buffers, and must be unwound only once the candidate is gone."""
        self._conversation = conversation
        self._switch = switch
        self._cpu_clock = cpu_clock
        self._device = device
        self._cleanup = cleanup
        self._buffers: dict[Buffer, torch.Tensor] = {}
        self._calibration = _Calibration()
        self._bandwidth: float | None = None
        self._last: _Round[Timed] | None = None
        self._alone_since = _Usage.now()
        # How the candidate's process times calls, as it said while it could be trusted.
        self.timer: TimerDescribed | None = None
        self._last_seconds = math.inf
        # Leave this off if an extra call could change what later calls return.
        self.may_warm_up = False
        # Set if the model may keep an input for a later call.
        self.keeps_state = False
        # The inputs that the task changes by assignment. They cannot serve again for a warm-up.
        self.changed: tuple[int, ...] = ()
        # While this is set, inputs lie at other addresses than usual.
        self.moves_inputs = False
        # The one pass that a watched call with gradients is to report on.
        self.watched_pass: Pass | None = None
        self.has_ablated = False
        self._probe = torch.zeros(1, device=device.torch_device)

    def ask(self, request: Request[Reply]) -> Reply:
        self._switch.resume()
        reply = self._conversation.ask(request)
        self._switch.pause()
        self._alone_since = _Usage.now()
        return reply

    def release_cached_memory(self) -> None:
        self.ask(ReleaseCachedMemory())

    def reserve(self, name: Buffer, value: Any) -> None:
        """Make sure that the buffer of this name can hold such a value."""
        self._reserve(name, packing.packed_size(value))

    def reserve_inputs(self, inputs: list[Any], weights: dict[str, torch.Tensor]) -> None:
        """Make one buffer serve for both."""
        self._reserve("inputs", max(PickledInputs(inputs).size, packing.packed_size(weights)))

    def _reserve(self, name: Buffer, size: int) -> None:
        if name in self._buffers and len(self._buffers[name]) >= size:
            return
        shared = self._device.share(size)
        self._cleanup.callback(shared.release)
        self._buffers[name] = shared.tensor
        self._device.synchronize()
        descriptors = [] if shared.descriptor is None else [shared.descriptor]
        self.ask(Attach(name, size, shared.handle, descriptors))

    def calibrate(
        self, timing_lock: Callable[[], AbstractContextManager[None]], bandwidth: float | None
    ) -> None:
        """Time calls that do nothing, while the process still runs only our code.

        Where the device has its own timer, such calls differ between processes only by the copy of
        the output. If the `bandwidth` is known, a recent calibration therefore serves again.
        """
        device, self.timer = self._device, self.ask(DescribeTimer())
        self._bandwidth = bandwidth if device.timer.on_device else None
        known = _calibrations.get(device) if self._bandwidth else None
        if not known or perf_counter() > known.expiry:
            with timing_lock():
                rounds = [
                    self._round(TimeCall(), [], seed=0, flush=True, warm_up=False)
                    for _ in range(_CALIBRATION_CALLS)
                ]
            wall = _slack([made.wall for made in rounds], device.timer.head_start)
            known = _calibrations[device] = _Calibration(
                wall=replace(wall, exchange=max(wall.exchange - self._copy_slack(), wall.call)),
                cpu=_slack([made.cpu for made in rounds], 0.0),
                idle_seconds=min(made.wall.call - made.head_start for made in rounds),
                expiry=perf_counter() + _CALIBRATED_FOR_SECONDS,
            )
        self._calibration = known

    def send(self, value: Any) -> Outline:
        """Put a value in the input buffer, for a request that refers to it."""
        self.reserve("inputs", value)
        outline = packing.pack(value, self._buffers["inputs"])
        self._device.synchronize()
        return outline

    def call(self, inputs: list[Any], seed: int, flush: bool) -> tuple[Returned, float]:
        """What the model returned, and the seconds that it took on the host's clock."""
        may_warm_up = self.may_warm_up and not self.changed
        warm_up = may_warm_up and needs_warm_up(self._last_seconds, self._device)
        self._last = made = self._round(TimeCall(), inputs, seed, flush, warm_up)
        self._last_seconds = self._on_host(made)
        return made.returned, self._last_seconds

    @property
    def last_call_seconds(self) -> float:
        return self._last_seconds

    def reading(self) -> Reading:
        """The times of the last call. The candidate runs again, so check its output first."""
        made, on_host, timer = self._last, self._last_seconds, self.timer
        assert made is not None
        if timer is None:
            return Reading(on_host, on_host)
        read, bound = self.ask(ReadTimer()), self._wall_bound(made)
        bound -= made.head_start
        seconds = read.seconds if (read.seconds or 0) > 0 else None
        if timer.method == CpuTimer.method and seconds:
            around = (made.report.early, made.collected.late)
            seconds += sum(part for part in around if part > _BUSY_SECONDS)
            # Only the wall shows work that was handed to another process.
            bound = max(
                self._bound(made.cpu, self._calibration.cpu), 0 if made.is_disturbed else bound
            )
        seconds = seconds or on_host
        on_host = max(on_host, seconds)
        estimate = made.wall.call - made.head_start - self._calibration.idle_seconds
        return Reading(
            seconds,
            on_host,
            bound,
            read.ran_own_kernels,
            bound_has_launch=timer.on_device and not made.head_start,
            estimate=estimate if made.head_start else 0.0,
        )

    def watch(
        self, inputs: list[Any], seed: int, flush: bool, ablate: bool, closely: bool = True
    ) -> tuple[Returned, Watched]:
        """What the model returned, and what its own kernels had to do with that."""
        self.has_ablated |= ablate
        made = self._round(
            WatchCall(ablate, closely, self.watched_pass), inputs, seed, flush, warm_up=False
        )
        return made.returned, made.report

    def _round(
        self, run: Request[Report], inputs: list[Any], seed: int, flush: bool, warm_up: bool
    ) -> _Round[Report]:
        ask, is_disturbed = self._conversation.ask, _Usage.now().is_disturbed(self._alone_since)
        given = PickledInputs(inputs)
        self._reserve("inputs", given.size)
        placed = given.place(self._buffers["inputs"], self.moves_inputs)
        head_start = self._device.timer.head_start if self.timer else 0.0
        self._switch.resume()
        ask(Prepare(given.pickled, placed.slots, warm_up, self.keeps_state, self.changed))
        # Only now do the new values exist anywhere that the candidate can see.
        packing.fill(placed.copies)
        self._device.synchronize()
        opened = self._now()
        ask(Arm(seed, flush, head_start))
        started = self._now()
        report = ask(run)
        stopped = self._now()
        collected = ask(Collect())
        self._switch.pause()
        # Any work that the candidate left running on the device delays this addition.
        self._probe.add_(1)
        self._device.synchronize()
        closed = self._now()
        output = packing.unpack(collected.outline, self._buffers["outputs"])
        returned = Returned(output, placed.views)
        wall, cpu = (_Spans(stopped[at] - started[at], closed[at] - opened[at]) for at in (0, 1))
        self._alone_since = _Usage.now()
        return _Round(returned, report, collected, wall, cpu, head_start, is_disturbed)

    def _now(self) -> tuple[float, float]:
        return perf_counter(), self._cpu_clock()

    def _on_host(self, made: _Round[Timed]) -> float:
        """The reported time plus work done around it, and never far below our own readings."""
        seconds = max(made.report.seconds, 0)
        # On a hosted device, transfers and their threads fill the time around the call.
        if made.report.early > _BUSY_SECONDS and not self._device.hosted:
            seconds += made.report.early
        if made.collected.late > _BUSY_SECONDS and not self._device.hosted:
            seconds += max(made.collected.since_stop, 0)
        return max(max(seconds, self._wall_bound(made)) - made.head_start, 1e-6)

    def _wall_bound(self, made: _Round[Timed]) -> float:
        slack = self._calibration.wall
        return self._bound(made.wall, replace(slack, exchange=slack.exchange + self._copy_slack()))

    def _copy_slack(self) -> float:
        """The output is read and written once."""
        return _SLACK * 2 * len(self._buffers["outputs"]) / (self._bandwidth or math.inf)

    def _bound(self, spans: _Spans, slack: _Spans) -> float:
        """The least that the call can have taken, by the judge's own readings."""
        whole = 0.0 if self._device.hosted else 0.98 * spans.exchange - slack.exchange
        return max(0.98 * spans.call - slack.call, whole)


@dataclass(frozen=True)
class _Usage:
    """How long this thread has been off its core, and how often it was made to leave."""

    seconds_away: float
    preemptions: int

    @classmethod
    def now(cls) -> "_Usage":
        preemptions = resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw
        return cls(perf_counter() - thread_time(), preemptions)

    def is_disturbed(self, since: "_Usage") -> bool:
        lost = self.seconds_away - since.seconds_away
        return lost > _DISTURBED_SECONDS and self.preemptions > since.preemptions


def _slack(idle_calls: list[_Spans], head_start: float) -> _Spans:
    return _Spans(
        2 * statistics.median(spans.call - head_start for spans in idle_calls) + 20e-6,
        _SLACK * statistics.median(spans.exchange - head_start for spans in idle_calls) + 200e-6,
    )
