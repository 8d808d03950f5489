"""The candidate process: does what the judge asks, one request at a time."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, assert_never

import torch

from kbharness.build import jit_cache
from kbharness.candidate import failures
from kbharness.candidate.attribution.fingerprint import Fingerprint
from kbharness.candidate.caller import Caller
from kbharness.candidate.extensions import Extensions, request_build
from kbharness.candidate.source_files import SourceFiles
from kbharness.candidate.tampering import Seal
from kbharness.compat.objects import ANSWER_MODULE
from kbharness.compat.tensors import map_tensors
from kbharness.formats.messages import Done, Garbled, Message
from kbharness.formats.messages import candidate as messages
from kbharness.formats.messages.candidate import CandidateRequest, Failure, FailureKind
from kbharness.formats.messages.process import Spawn
from kbharness.formats.response import ENTRY
from kbharness.formats.response.sources import Sources
from kbharness.languages import LANGUAGES, Session
from kbharness.languages.base.patching import wrap
from kbharness.languages.frameworks import compilers
from kbharness.platforms import PLATFORMS, Device
from kbharness.platforms.hosted import HostedPlatform
from kbharness.problems import models, probe_task
from kbharness.problems.task import Task
from kbharness.sandbox import policy
from kbharness.sandbox.channel import Channel
from kbharness.sandbox.host import libc

ROLE = "candidate"
_PROGRESS_SECONDS = 0.25


def run_candidate(channel: Channel, spawn: Spawn) -> None:
    """The life of a candidate process."""
    set_up = channel.expect(messages.SetUp)
    device = None if set_up.precompiling else _open_device(set_up)
    runner = Runner(channel, set_up, Path(spawn.scratch), device)
    if spawn.sandbox:
        policy.confine_calls()
    channel.send(set_up.answer(messages.Ready(device.name if device else None)))
    with torch.no_grad(), suppress(EOFError):
        while True:
            if not isinstance(request := channel.receive(), CandidateRequest):
                raise Garbled
            runner.serve(request)


def _open_device(set_up: messages.SetUp) -> Device:
    device = PLATFORMS[set_up.platform].open_for_candidate()
    if set_up.tf32:
        device.allow_tf32(True)
    if set_up.warm_up:
        device.warm_up()
    device.flush_cache()
    # Loads the kernels that watching needs now, while the device is judging another answer.
    Fingerprint.of(device.download(torch.zeros(2**16, device=device.torch_device)), device.chunk)
    return device


def _flush_output() -> None:
    """The process is killed without notice, and what the answer printed belongs in its record."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    libc.fflush(None)


def _inventing(item: Callable[..., Any]) -> Callable[..., Any]:
    return lambda tensor: 1.0 if tensor.is_meta and tensor.is_floating_point() else item(tensor)


class Runner:
    """Holds the task and the answer, and serves the judge's requests."""

    def __init__(
        self, channel: Channel, set_up: messages.SetUp, scratch: Path, device: Device | None
    ) -> None:
        self._channel = channel
        self._pid = os.getpid()
        self._language = LANGUAGES[set_up.language]
        self._session = Session(
            set_up.precompiling,
            set_up.emulated,
            set_up.architecture,
            self._compiling,
            build=lambda project: request_build(channel, project).blob,
            is_ported=set_up.platform in self._language.ported_to,
            is_traced=device is not None and device.timer.traces,
            note_progress=self._note_progress,
            await_device=self._await_device,
        )
        self._last_progress = 0.0
        self._is_compiling = self._has_kernel = False
        self._compiler_error: Exception | None = None
        compilers.count_all_as_builds(self._session)
        self._language.install(self._session)
        self._files = SourceFiles(scratch)
        self._extensions = Extensions(channel, self._language, self._session, self._files)
        # Without a device, a hosted platform has not imported the package that has its clocks.
        platform = PLATFORMS[set_up.platform]
        self._seal = Seal(
            platform.clocks if device or not isinstance(platform, HostedPlatform) else ()
        )
        self._device = device
        self._open_caller = Caller(device, self._language, self._session) if device else None
        self._code = ""
        self._jit_cache = scratch / self._language.jit_cache
        self._task = Task.of(probe_task)
        self._module = ModuleType(ANSWER_MODULE)

    @property
    def _caller(self) -> Caller:
        assert self._open_caller is not None
        return self._open_caller

    def serve(self, request: CandidateRequest) -> None:
        try:
            reply = self._reply(request)
        except SystemExit as stop:
            reply = Failure(FailureKind.RAISED, f"The candidate called exit({stop.code!r}).")
        except BaseException as error:
            importing = isinstance(request, messages.Load)
            rehearsal = self._session.rehearsal
            reply = failures.describe(error, self._language, self._code, importing, rehearsal)
            if self._device and self._device.is_out_of_memory(error):
                reply = Failure(FailureKind.MEMORY, reply.message, reply.log)
        if limit := self._session.emulator_limit:
            reply = failures.describe(limit, self._language, self._code, importing=False)
        # A copy of this process that the candidate forked must not answer as well.
        if os.getpid() != self._pid:
            os._exit(0)
        if self._session.rehearsal and self._has_kernel:
            # Another thread may have compiled it, and only this one may send.
            self._channel.send(messages.Compiling(active=False, has_kernel=True))
        if not isinstance(reply, messages.Timed):
            _flush_output()
        self._channel.send(reply)

    def _reply(self, request: CandidateRequest) -> Message:
        match request:
            case messages.TimeCall():
                return request.answer(self._caller.time())
            case messages.Prepare():
                return request.answer(self._caller.prepare(request))
            case messages.Arm(seed, flush, head_start):
                return request.answer(self._caller.arm(seed, flush, head_start))
            case messages.Collect():
                return request.answer(self._caller.collect())
            case messages.ReadTimer():
                return request.answer(self._caller.read_timer())
            case messages.DescribeTimer():
                return request.answer(self._caller.describe_timer())
            case messages.ListKernels():
                return request.answer(self._caller.list_kernels())
            case messages.WatchCall(ablate, closely, only):
                return request.answer(self._caller.watch(ablate, closely, only))
            case messages.Attach():
                return request.answer(self._caller.attach(request))
            case messages.CopyWeights():
                return request.answer(self._caller.copy_weights(request))
            case messages.ReleaseCachedMemory():
                self._caller.device.release_cached_memory()
                return request.answer(Done())
            case messages.LoadTask(source, seed, form):
                models.seed_everything(seed, self._device)
                self._task = Task.load(source, form)
                return request.answer(Done())
            case messages.StandIn():
                task = Task.of(probe_task) if request.probe else self._task
                self._caller.construct(
                    task.model_class, task, request.seed, request.on_host, request.changed
                )
                return request.answer(Done())
            case messages.Load():
                return request.answer(self._load(request))
            case messages.Precompile():
                return request.answer(self._precompile(request))
            case messages.CallForProfiler():
                return request.answer(self._call_for_profiler())
            case messages.PackJitCache():
                return request.answer(messages.JitCache(jit_cache.pack(self._jit_cache)))
            case messages.Construct(seed, on_host, changed):
                self._caller.construct(
                    vars(self._module)[ENTRY], self._task, seed, on_host, changed
                )
                return request.answer(messages.Constructed(models.drew_on_host(seed)))
            case messages.CheckSeal():
                self._seal.check()
                return request.answer(Done())
            case _:
                assert_never(request)

    def _load(self, request: messages.Load) -> messages.Loaded:
        if request.blob:
            jit_cache.unpack(request.blob, self._jit_cache)
        if self._open_caller:
            self._open_caller.drop_model()
        models.seed_everything(request.seed, self._device)
        # The task keeps its own namespace, where the answer's sizes cannot replace the task's.
        sys.modules[ANSWER_MODULE], names = self._module, vars(self._module)
        names.update(self._task.names)
        self._code = request.code
        sources = Sources.of(request.code)
        path, code = self._language.unpack(self._session, sources.main, names)
        sources = replace(sources, main=code)
        self._code = sources.listing
        self._module.__file__ = self._files.write(sources, path, self._module)
        compiled = compile(code, self._module.__file__, "exec", dont_inherit=True)
        if self._session.rehearsal and self._language.imports_need_device:
            return messages.Loaded(defined=True)
        self._extensions.listed = [] if request.lists_extensions else None
        exec(compiled, names)
        self._seal.check()
        return messages.Loaded(callable(names.get(ENTRY)), tuple(self._extensions.listed or ()))

    def _precompile(self, request: messages.Precompile) -> Done:
        def rehearse() -> None:
            for variant in variants:
                models.call_without_data(task, model.to("meta"), list(variant.get_inputs()))

        def rehearse_in_fork() -> None:
            self._channel.close()
            rehearse()

        if request.build_only:
            wrap("torch:Tensor.item", _inventing)
        with torch.device("meta"):
            task, model_class = self._task, vars(self._module)[ENTRY]
            model = model_class(*task.get_init_inputs(), **task.get_init_keywords())
            variants = task.variants if request.call else []
            helped = self._language.compiling_ahead(rehearse_in_fork, request.spare_cores)
            with helped if len(variants) > 1 and request.spare_cores else nullcontext():
                rehearse()
        if request.build_only and self._compiler_error and not self._has_kernel:
            raise self._compiler_error
        return Done()

    def _call_for_profiler(self) -> Done:
        task, device = self._task, self._caller.device
        model = vars(self._module)[ENTRY](*task.get_init_inputs(), **task.get_init_keywords())
        model = model.to(device.torch_device)
        try:
            with torch.device(device.torch_device):
                inputs = list(task.variants[0].get_inputs())
        except (TypeError, RuntimeError):
            inputs = list(task.variants[0].get_inputs())
        inputs = list(map_tensors(lambda tensor: tensor.to(device.torch_device), inputs))
        for context in (nullcontext(), device.in_view_of_profilers()):
            with context:
                models.call_without_data(task, model, inputs)
                device.synchronize()
        return Done()

    def _note_progress(self) -> None:
        is_due = time.monotonic() - self._last_progress > _PROGRESS_SECONDS
        if is_due and threading.current_thread() is threading.main_thread():
            self._last_progress = time.monotonic()
            self._channel.send(messages.Emulating())

    def _may_tell(self) -> bool:
        """Compilers call one another, and some fork or start threads."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        return on_main_thread and not self._is_compiling and os.getpid() == self._pid

    def _await_device(self) -> None:
        if self._may_tell():
            self._channel.send(messages.Tuning())
            self._channel.expect(Done)

    @contextmanager
    def _compiling(self, whole: bool = True) -> Iterator[None]:
        if tells := self._may_tell():
            self._is_compiling = True
            self._channel.send(messages.Compiling(active=True))
        try:
            yield
            self._has_kernel |= whole
        except Exception as error:
            self._compiler_error = error if self._session.rehearsal else None
            raise
        finally:
            if tells:
                self._is_compiling = False
                self._channel.send(messages.Compiling(False, self._has_kernel))
