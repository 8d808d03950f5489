"""The candidate's side of a call: take the inputs, run the model, and hand over the output."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from time import perf_counter, process_time, thread_time
from typing import Any

import torch

from kbharness.candidate.attribution.passes import WatchedPart
from kbharness.candidate.attribution.provenance import Provenance
from kbharness.candidate.attribution.untraced import RegisteredOperators
from kbharness.candidate.attribution.values import KnownValues
from kbharness.candidate.attribution.watch import Subject, Watch
from kbharness.candidate.weights import copy_weights
from kbharness.common.nested import tensors
from kbharness.compat.dispatch import python_overrides_off
from kbharness.compat.generated_kernels import run_compiled_code_eagerly
from kbharness.compat.tensors import has_running_statistics
from kbharness.formats.messages import Done
from kbharness.formats.messages.candidate import (
    Attach,
    Buffer,
    ChangedWeights,
    Collected,
    CopyWeights,
    KernelsListed,
    Pass,
    Prepare,
    Timed,
    TimerDescribed,
    TimerRead,
    Watched,
    WeightsCopied,
)
from kbharness.languages import Runtime, Session
from kbharness.platforms import Device
from kbharness.problems import models, state
from kbharness.problems.changed_inputs import with_changed
from kbharness.problems.initial_weights import WeightChanges
from kbharness.problems.task import Task
from kbharness.sandbox import arguments, packing


class Caller:
    """Holds the model and the shared buffers. A call is `prepare`, `arm`, `time` and `collect`."""

    def __init__(self, device: Device, language: Runtime, session: Session) -> None:
        self.device = device
        self._language = language
        self._session = session
        # Until there is a model, the judge calibrates its clock on this one.
        self._model: Any = lambda *_: torch.empty_like(self._buffers["outputs"])
        self._changes: WeightChanges | None = None
        self._buffers: dict[Buffer, torch.Tensor] = {}
        # In the shared buffer, and as the model gets them. On most devices they are the same.
        self._shared_inputs: list[Any] = []
        self._inputs: list[Any] = []
        # Where they differ, the tensors as the model got them. It may replace one in a container.
        self._uploaded: list[torch.Tensor] = []
        self._changed: tuple[int, ...] = ()
        # For a model that fills its outputs in: the task's maker of them, and the next call's.
        self._new_outputs: Callable[..., Any] | None = None
        self._blank_outputs: Any = None
        self._output: Any = None
        self._output_types: list[tuple[int, torch.dtype]] = []
        self._constants: set[float] | None = None
        self._other_threads_mark = 0.0
        self._stopped_at = 0.0

    def attach(self, request: Attach) -> Done:
        descriptor = next(iter(request.descriptors), None)
        self._buffers[request.buffer] = self.device.attach(request.size, request.handle, descriptor)
        return Done()

    def construct(
        self,
        model_class: Callable[..., Any],
        task: Task,
        seed: int,
        on_host: bool,
        changed: ChangedWeights | None,
    ) -> None:
        self._model = None
        self._changes = WeightChanges(seed, changed.constants, changed.gains) if changed else None
        self._model = models.construct(model_class, task, seed, self.device, on_host, self._changes)
        fills_in = getattr(self._model, "takes_outputs", False) and not self.device.hosted
        self._new_outputs = getattr(task.model_class, "new_outputs", None) if fills_in else None

    def drop_model(self) -> None:
        self._model = None

    def copy_weights(self, request: CopyWeights) -> WeightsCopied:
        changes = self._changes or WeightChanges(0)
        given = self.device.upload(packing.unpack(request.outline, self._buffers["inputs"]))
        report = copy_weights(request, given, self._model, changes)
        self.device.synchronize()
        return report

    def prepare(self, request: Prepare) -> Done:
        """The buffer still holds the last call's values, and a warm-up runs on those."""
        if request.keeps_state:
            # After `self.previous = x`, the model would find the next call's values there.
            state.copy_kept(self._model, self._shared_inputs)
        self._shared_inputs = arguments.unpack(request.blob, request.slots, self._buffers["inputs"])
        self._changed = request.changed
        if request.warm_up:
            models.warm_up(self._model, self._inputs, self.device)
        if self._new_outputs:
            self._blank_outputs = self._new_outputs(*self._shared_inputs)
        self.device.synchronize()
        self.device.timer.reset()
        # Let threads that have just been resumed go back to sleep.
        os.sched_yield()
        self._other_threads_seconds()
        return Done()

    def arm(self, seed: int, flush: bool, head_start: float) -> Done:
        self.device.timer.head_start = head_start
        with self.device.timer.left_out():
            self._inputs = self.device.upload(self._shared_inputs)
            self._uploaded = [] if self._inputs is self._shared_inputs else tensors(self._inputs)
            models.seed_everything(seed, self.device)
            if flush:
                self.device.flush_cache()
        self.device.synchronize()
        return Done()

    def time(self) -> Timed:
        blank, self._blank_outputs = self._blank_outputs, None
        model = partial(self._model, outputs=blank) if blank else self._model
        early = self._other_threads_seconds()
        self._output, seconds = models.timed_call(model, self._inputs, self.device)
        self._stopped_at = perf_counter()
        self._other_threads_seconds()
        return Timed(seconds, early)

    def describe_timer(self) -> TimerDescribed:
        timer = self.device.timer
        return TimerDescribed(method=timer.method, on_device=timer.on_device)

    def read_timer(self) -> TimerRead:
        timer = self.device.timer
        return TimerRead(
            seconds=timer.read(),
            ran_own_kernels=timer.ran_own_kernels() if timer.traces else None,
        )

    def list_kernels(self) -> KernelsListed:
        return KernelsListed(self.device.timer.kernels(), self.device.timer.peak_memory_bytes)

    def watch(self, ablate: bool, closely: bool, only: Pass | None) -> Watched:
        """In place of `time`: make the call, and see what the answer's own kernels contribute."""
        language, timer, self._blank_outputs = self._language, self.device.timer, None
        is_readable = (language.traces_memory or timer.traces) and not self.device.hosted
        kind = (Provenance if closely else Watch) if is_readable else KnownValues
        part = WatchedPart(self._model, self._inputs, only)
        saved, subject = part.before(), self._subject(ablate)
        watcher = kind(replace(subject, writable=[*subject.writable, *saved]))
        if language.host_code_is_own:
            part.report_cpp_functions(watcher)
        self._session.watcher = None if timer.traces else watcher
        try:
            with (
                # Compiled code hides its operators, and would compile the watch along with them.
                run_compiled_code_eagerly(),
                timer.reporting_to(watcher) if timer.traces else language.watching(self._session),
                RegisteredOperators(watcher) if language.host_code_is_own else nullcontext(),
                watcher,
            ):
                result = part.run()
        finally:
            self._session.watcher = None
        if not self.device.hosted:
            self.device.synchronize()
        self._stopped_at = perf_counter()
        own_work = watcher.is_own_work([result, self._inputs])
        self._output = part.after(result)
        self._constants = watcher.numbers if closely else self._constants
        return watcher.report(own_work and not self._session.only_copied)

    def collect(self) -> Collected:
        """Hand over the output as it stands, and say whether anything was still working on it."""
        output, self._output = self._output, None
        with python_overrides_off(), self.device.timer.left_out():
            output = with_changed(output, self._inputs, self._changed)
            outline = packing.pack(self.device.download(output), self._buffers["outputs"])
            self._output_types = [(part.nbytes, part.dtype) for part in tensors(output)]
            if self._uploaded:
                # The judge must see what the call did to its inputs.
                now = self.device.download(self._uploaded)
                packing.fill(list(zip(tensors(self._shared_inputs), now, strict=True)))
        self.device.synchronize()
        return Collected(outline, self._other_threads_seconds(), perf_counter() - self._stopped_at)

    def _subject(self, ablate: bool) -> Subject:
        modules = self._model.modules() if isinstance(self._model, torch.nn.Module) else ()
        norms = filter(has_running_statistics, modules)
        statistics = {id(buffer) for norm in norms for buffer in norm.buffers()}
        writable, weights = tensors(self._inputs), list[torch.Tensor]()
        for _, tensor in models.named_state(self._model):
            is_weight = tensor.requires_grad or id(tensor) in statistics
            (weights if is_weight else writable).append(tensor.detach())
        return Subject(
            device=self.device,
            writable=writable,
            weights=weights,
            output_types=self._output_types,
            constants=self._constants,
            can_ablate=not self._language.host_code_is_own,
            ablate=ablate,
        )

    def _other_threads_seconds(self) -> float:
        """CPU time of all other threads since this was last asked."""
        before, self._other_threads_mark = self._other_threads_mark, process_time() - thread_time()
        return self._other_threads_mark - before
