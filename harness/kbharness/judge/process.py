"""The judging process: it opens the device, confines itself, and judges one candidate at a time."""

import gc
import resource
import warnings
from contextlib import closing, suppress

import torch

from kbharness.compat.global_state import GlobalState
from kbharness.errors import UserError
from kbharness.formats.job import Settings
from kbharness.formats.messages.judge import (
    CleanUp,
    DeviceInfo,
    DeviceRefused,
    Health,
    JudgeCandidate,
    OpenDevice,
    Warm,
)
from kbharness.formats.messages.process import Spawn
from kbharness.judge.correctness.compare import measure
from kbharness.judge.link.harness import HarnessLink
from kbharness.judge.protocols import PROTOCOLS
from kbharness.judge.timing import compiled
from kbharness.judge.timing.roofline import usual_peaks
from kbharness.judge.trials import Trials
from kbharness.platforms import PLATFORMS, Device
from kbharness.sandbox import limits, policy
from kbharness.sandbox.channel import Channel

ROLE = "judge"


def run_judge(channel: Channel, spawn: Spawn) -> None:
    """The life of a judging process."""
    opening = channel.expect(OpenDevice)
    platform, settings = PLATFORMS[opening.platform], opening.settings
    try:
        device = platform.open()
    except UserError as error:
        channel.send(DeviceRefused(str(error)))
        return
    info = DeviceInfo(
        name=device.name,
        identity=device.identity,
        hosted=device.hosted,
        architecture=platform.architecture(device),
        memory_bytes=device.memory().total,
        can_overlap=device.can_overlap,
        traces=device.timer.traces,
    )
    if opening.is_first:
        channel.send(opening.answer(info))
    _prepare(device, settings)
    if not opening.is_first:
        channel.send(opening.answer(info))
    measures = opening.is_first and settings.timed and not device.hosted
    peaks = usual_peaks(device) if measures else {}
    device.release_cached_memory()
    channel.send(Warm(peaks))
    if spawn.sandbox:
        policy.confine_calls()
    with torch.no_grad(), suppress(EOFError):
        _serve(channel, device, settings)


def _prepare(device: Device, settings: Settings) -> None:
    if PROTOCOLS[settings.protocol].uses_tf32:
        device.allow_tf32(True)
    # A task too big for the host must fail to allocate, not wake the kernel's OOM killer.
    with suppress(ValueError):
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (limits.max_memory(), hard))
    device.warm_up()
    ones = torch.ones(8, device=device.torch_device)
    measure(ones, ones, device.chunk)
    if settings.baseline == "compile" and not device.hosted:
        compiled.warm_up(device)


def _serve(channel: Channel, device: Device, settings: Settings) -> None:
    state = GlobalState()
    gc.freeze()
    while True:
        job = channel.expect(JudgeCandidate)
        with (
            closing(HarnessLink(channel, job, device)) as harness,
            closing(Trials(job, settings, device, harness)) as trials,
        ):
            with warnings.catch_warnings():
                channel.send(job.answer(trials.judge()))
            clean_up = channel.expect(CleanUp)
        # The tensors of a trial that ended in an exception are held by its traceback.
        gc.collect()
        changed = state.first_change()
        if works := device.can_add():
            device.release_cached_memory()
        channel.send(clean_up.answer(Health(works, changed)))
