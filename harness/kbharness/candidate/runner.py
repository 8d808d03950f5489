"""The candidate process: does what the judge asks, one request at a time."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from time import perf_counter, process_time, thread_time
from types import ModuleType
from typing import Any

import torch

from kbharness.candidate import failures, jit_cache
from kbharness.candidate.attribution.fingerprint import Fingerprint
from kbharness.candidate.attribution.provenance import Provenance
from kbharness.candidate.attribution.untraced import RegisteredOperators
from kbharness.candidate.attribution.values import KnownValues
from kbharness.candidate.extensions import Extensions, request_build
from kbharness.candidate.tampering import Seal
from kbharness.candidate.weights import copy_weights
from kbharness.common import packing
from kbharness.compat.dispatch import python_overrides_off
from kbharness.formats.response import ENTRY
from kbharness.languages import LANGUAGES, Session
from kbharness.platforms import PLATFORMS, Device
from kbharness.platforms.hosted import HostedPlatform
from kbharness.problems import models, probe_task
from kbharness.sandbox import policy
from kbharness.sandbox.channel import Channel, Message

ROLE = "candidate"


def run_candidate(channel: Channel, request: Message) -> None:
    """The life of a candidate process."""
    device = None
    if not request["rehearsal"]:
        device = PLATFORMS[request["platform"]].open_for_candidate()
        if request["tf32"]:
            device.allow_tf32(True)
        device.warm_up()
        Fingerprint.of(
            device.download(torch.zeros(2**16, device=device.torch_device)), device.chunk
        )
    runner = Runner(channel, request, device)
    if request["sandbox"]:
        policy.confine_calls()
    channel.send({"device": device and device.name})
    with torch.no_grad(), suppress(EOFError):
        while True:
            runner.serve(channel.receive(max_descriptors=1))


class Runner:
    def __init__(self, channel: Channel, request: Message, device: Device | None) -> None:
        self._channel = channel
        self._pid = os.getpid()
        self._language = LANGUAGES[request["language"]]
        self._platform = PLATFORMS[request["platform"]]
        self._session = Session(
            request["rehearsal"],
            request["emulated"],
            request["architecture"],
            self._compiling,
            build=lambda project: request_build(channel, project)[0],
        )
        self._language.install(self._session)
        Extensions(channel, self._language, self._session)
        # A rehearsal has not imported the vendor's package that a hosted platform's clocks are in.
        has_clocks = device or not isinstance(self._platform, HostedPlatform)
        self._seal = Seal(self._platform.clocks if has_clocks else ())
        self._open_device = device
        self._code = ""
        self._jit_cache = Path(request["scratch"], self._language.jit_cache)
        self._task = self._module = ModuleType("empty")
        # Until the candidate is built, the judge measures its own overhead on this.
        self._model: Any = lambda *_: torch.empty_like(self._buffers["outputs"])
        self._buffers: dict[str, torch.Tensor] = {}
        # In the shared buffer, and as the model gets them. On most devices they are the same.
        self._shared_inputs: list[Any] = []
        self._inputs: list[Any] = []
        self._output: Any = None
        self._constants: set[float] | None = None
        self._other_threads_mark = 0.0
        self._stopped_at = 0.0

    @property
    def _device(self) -> Device:
        assert self._open_device is not None
        return self._open_device

    def serve(self, request: Message) -> None:
        step = request.pop("step")
        try:
            reply = getattr(self, step)(**request) or {}
        except SystemExit as stop:
            reply = {"failure": "raised", "message": f"The candidate called exit({stop.code!r})."}
        except BaseException as error:
            reply = failures.describe(error, self._language, self._code, importing=step == "load")
            if self._open_device and self._open_device.is_out_of_memory(error):
                reply["failure"] = "memory"
        # A copy of this process that the candidate forked must not answer as well.
        if os.getpid() != self._pid:
            os._exit(0)
        if isinstance(reply, bytes):
            self._channel.send({}, reply)
        else:
            self._channel.send(reply)

    def attach(self, name: str, size: int, handle: str) -> None:
        descriptor = next(iter(self._channel.descriptors), None)
        self._buffers[name] = self._device.attach(size, handle, descriptor)

    def load_task(self, source: str, seed: int) -> None:
        models.seed_everything(seed, self._open_device)
        self._task = models.load_task(source)

    def impersonate(self, seed: int, on_host: bool, probe: bool = False) -> None:
        """Stand in with a task's own model, so that the judge can see what this process costs."""
        task: ModuleType = probe_task if probe else self._task
        self._model = models.construct(task.Model, task, seed, self._device, on_host)

    def load(self, code: str, seed: int) -> Message:
        if self._channel.blob:
            jit_cache.unpack(self._channel.blob, self._jit_cache)
        self._code, self._model = code, None
        models.seed_everything(seed, self._open_device)
        self._module = sys.modules["candidate"] = ModuleType("candidate")
        inherited = {name: value for name, value in vars(self._task).items() if name[:2] != "__"}
        vars(self._module).update(inherited)
        path, self._code = self._language.unpack(self._session, code, vars(self._module))
        # Triton reads a kernel's source from its file.
        path.write_text(self._code, encoding="utf-8")
        self._module.__file__ = str(path.absolute())
        compiled = compile(self._code, self._module.__file__, "exec", dont_inherit=True)
        if self._session.rehearsal and self._language.imports_need_device:
            return {"defined": True}
        # The task keeps its own namespace, where the candidate's sizes cannot replace its own.
        exec(compiled, vars(self._module))
        self._seal.check()
        return {"defined": callable(vars(self._module).get(ENTRY))}

    def rehearse(self, call: bool) -> None:
        with torch.device("meta"):
            model = vars(self._module)[ENTRY](*self._task.get_init_inputs())
            if call:
                model.to("meta")(*self._task.get_inputs())

    def pack_jit_cache(self) -> bytes:
        return jit_cache.pack(self._jit_cache)

    def construct(self, seed: int, on_host: bool) -> Message:
        model_class = vars(self._module)[ENTRY]
        self._model = models.construct(model_class, self._task, seed, self._device, on_host)
        return {"drew_on_host": models.drew_on_host(seed)}

    def copy_weights(self, outline: Message) -> Message:
        given = self._device.upload(packing.unpack(outline, self._buffers["inputs"]))
        report = copy_weights(given, self._model)
        self._device.synchronize()
        return report

    def prepare(self, outline: Message, warm_up: bool) -> None:
        """The buffer still holds the last call's values, and a warm-up runs on those."""
        self._shared_inputs = packing.unpack(outline, self._buffers["inputs"])
        if warm_up:
            models.warm_up(self._model, self._inputs, self._device)
        # Let threads that have just been continued go back to sleep.
        os.sched_yield()
        self._other_threads_seconds()

    def arm(self, seed: int, flush: bool) -> None:
        self._inputs = self._device.upload(self._shared_inputs)
        models.seed_everything(seed, self._device)
        if flush:
            self._device.flush_cache()
        self._device.synchronize()

    def call(self) -> Message:
        early = self._other_threads_seconds()
        self._output, seconds = models.timed_call(
            self._model, self._inputs, self._device.synchronize
        )
        self._stopped_at = perf_counter()
        self._other_threads_seconds()
        return {"seconds": seconds, "early": early}

    def collect(self) -> Message:
        """Hand over the output as it stands, and say whether anything was still working on it."""
        output, self._output = self._output, None
        with python_overrides_off():
            outline = packing.pack(self._device.download(output), self._buffers["outputs"])
            if self._inputs is not self._shared_inputs:
                # The judge must see what the call did to its inputs.
                now = packing.tensors(self._device.download(self._inputs))
                packing.fill(list(zip(packing.tensors(self._shared_inputs), now, strict=True)))
        self._device.synchronize()
        late, since_stop = self._other_threads_seconds(), perf_counter() - self._stopped_at
        return {"outline": outline, "late": late, "since_stop": since_stop}

    def release_cached_memory(self) -> None:
        self._device.release_cached_memory()

    def inspect(self) -> None:
        self._seal.check()
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()

    def watch(self, knock_out: bool) -> Message:
        """Make the armed call under watch, in place of `call`."""
        given = [*packing.tensors(self._inputs), *models.weights(self._model).values()]
        traceable = self._language.traces_memory and not self._device.hosted
        kind = Provenance if traceable else KnownValues
        watcher = self._session.watcher = kind(self._device, given, self._constants, knock_out)
        registered = RegisteredOperators(watcher)
        try:
            with (
                self._language.watching(self._session),
                registered if self._language.host_code_is_own else nullcontext(),
                watcher,
            ):
                self._output = packing.plain(self._model(*self._inputs))
        finally:
            self._session.watcher = None
        own_work = watcher.is_own_work([self._output, self._inputs])
        self._constants = watcher.numbers
        return {
            "own_work": own_work and not self._session.only_copied,
            "guessed": watcher.guessed,
            "launches": watcher.launches,
            "operators": sorted(watcher.operators),
            "own_seconds": watcher.seconds["own"],
            "library_seconds": watcher.seconds["library"],
        }

    def _other_threads_seconds(self) -> float:
        """CPU time of all other threads since this was last asked."""
        before, self._other_threads_mark = self._other_threads_mark, process_time() - thread_time()
        return self._other_threads_mark - before

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread:
            self._channel.send({"compiling": True})
        try:
            yield
        finally:
            if on_main_thread:
                self._channel.send({"compiling": False})
