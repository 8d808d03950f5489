"""One call of the candidate as the judge sees it: inputs in, output out, and the judge's clock."""

import math
import statistics
from contextlib import ExitStack
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import torch

from kbharness.common import packing
from kbharness.judge.conversation import Conversation
from kbharness.platforms import Device
from kbharness.problems.models import is_short
from kbharness.sandbox.channel import Garbled, Message, typed

_CALIBRATION_CALLS = 5
# Other threads that use more CPU than this just before or after the clock were working.
_BUSY_SECONDS = 20e-6


@dataclass(frozen=True)
class Answer:
    """Views of the shared buffers, valid until the next call."""

    output: Any
    inputs: list[Any]
    seconds: float
    report: Message


@dataclass(frozen=True)
class _Overhead:
    """The most that the judge's clock may exceed an honest report, for the call and in all."""

    call: float = math.inf
    exchange: float = math.inf


class Exchange:
    """Between calls the candidate is stopped, so it cannot race a check or slow the baseline."""

    def __init__(self, conversation: Conversation, device: Device, cleanup: ExitStack) -> None:
        self._conversation = conversation
        self._device = device
        self._cleanup = cleanup
        self._buffers: dict[str, torch.Tensor] = {}
        self._overhead = _Overhead()
        self._spans = (0.0, 0.0)
        self._last_seconds = math.inf
        # Off unless an extra call cannot change what later ones return.
        self.may_warm_up = False
        self._probe = torch.zeros(1, device=device.torch_device)

    def ask(self, step: str, **arguments: Any) -> Message:
        self._conversation.child.resume()
        reply = self._conversation.ask(step, **arguments)
        self._conversation.child.pause()
        return reply

    def release_cached_memory(self) -> None:
        self.ask("release_cached_memory")

    def reserve(self, name: str, value: Any) -> None:
        """Make sure that the buffer of this name can hold such a value."""
        size = packing.packed_size(value)
        if name in self._buffers and len(self._buffers[name]) >= size:
            return
        shared = self._device.share(size)
        self._cleanup.callback(shared.release)
        self._buffers[name] = shared.tensor
        self._device.synchronize()
        descriptors = [] if shared.descriptor is None else [shared.descriptor]
        self.ask("attach", descriptors=descriptors, name=name, size=size, handle=shared.handle)

    def calibrate(self) -> None:
        """Time calls that do nothing, while the process still runs only our code."""
        spans = []
        for _ in range(_CALIBRATION_CALLS):
            seconds = self.call([], seed=0, flush=True).seconds
            spans.append([span - seconds for span in self._spans])
        call, exchange = map(statistics.median, zip(*spans, strict=True))
        self._overhead = _Overhead(2 * call + 20e-6, 1.5 * exchange + 200e-6)

    def send(self, value: Any) -> Message:
        self.reserve("inputs", value)
        outline = packing.pack(value, self._buffers["inputs"])
        self._device.synchronize()
        return outline

    def call(
        self, inputs: list[Any], seed: int, flush: bool, step: str = "call", **options: Any
    ) -> Answer:
        child, ask = self._conversation.child, self._conversation.ask
        self.reserve("inputs", inputs)
        outline, copies = packing.lay_out(inputs, self._buffers["inputs"])
        warm_up = self.may_warm_up and step == "call" and is_short(self._last_seconds)
        child.resume()
        ask("prepare", outline=outline, warm_up=warm_up)
        # Only now do the new values exist anywhere that the candidate can see.
        packing.fill(copies)
        self._device.synchronize()
        opened = perf_counter()
        ask("arm", seed=seed, flush=flush)
        started = perf_counter()
        report = ask(step, **options)
        stopped = perf_counter()
        collected = ask("collect")
        child.pause()
        # Work that the candidate left running on the device delays ours.
        self._probe.add_(1)
        self._device.synchronize()
        self._spans = (stopped - started, perf_counter() - opened)
        if step == "call":
            self._last_seconds = self._bounded(report | collected)
        return Answer(
            output=packing.unpack(collected.get("outline"), self._buffers["outputs"]),
            inputs=packing.unpack(outline, self._buffers["inputs"]),
            seconds=self._last_seconds,
            report=report,
        )

    def _bounded(self, report: Message) -> float:
        """The reported time, plus work done around it, and never far below our own reading."""
        seconds, early, late, since_stop = (
            _seconds(report, name) for name in ("seconds", "early", "late", "since_stop")
        )
        call, exchange = self._spans
        call_bound = 0.98 * call - self._overhead.call
        if self._device.hosted:
            # Transfers, and the threads that make them, fill the time around the call.
            return max(seconds, call_bound, 1e-6)
        if early > _BUSY_SECONDS:
            seconds += early
        if late > _BUSY_SECONDS:
            seconds += since_stop
        return max(seconds, call_bound, 0.98 * exchange - self._overhead.exchange, 1e-6)


def _seconds(report: Message, name: str) -> float:
    value: float = typed(report, name, float)
    if not abs(value) < 1e6:
        raise Garbled
    return max(value, 0.0)
