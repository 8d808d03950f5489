"""Loading, building, seeding and timing a model, the same way for reference and candidate."""

import gc
import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch.nn.parameter import is_lazy

from kbharness.common.nested import plain
from kbharness.compat.tensors import address, module_attributes
from kbharness.platforms import Device
from kbharness.problems.initial_weights import WeightChanges
from kbharness.problems.state import tucked_away
from kbharness.problems.task import Task
from kbharness.problems.variants.gradients import Requests


def seed_everything(seed: int, device: Device | None) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device:
        device.generator.manual_seed(seed)


def randomness(device: Device) -> bytes:
    """Changes when any of the generators that `seed_everything` seeds is drawn from."""
    of_torch = [one.get_state().numpy() for one in (torch.default_generator, device.generator)]
    return pickle.dumps([random.getstate(), np.random.get_state(), of_torch])


def construct(
    model_class: Callable[..., Any],
    task: Task,
    seed: int,
    device: Device,
    on_host: bool,
    changes: WeightChanges | None = None,
) -> Any:
    """Weights are drawn on the device, which is far quicker, unless `on_host`."""
    seed_everything(seed, device)
    arguments, keywords = task.get_init_inputs(), task.get_init_keywords()
    seed_everything(seed, device)
    place = device.torch_device
    arguments = [item.to(place) if isinstance(item, torch.Tensor) else item for item in arguments]
    with (
        nullcontext() if on_host or device.hosted else torch.device(place),
        changes.applied() if changes else nullcontext(),
    ):
        model = model_class(*arguments, **keywords)
    return task.adapt(model.to(place) if isinstance(model, torch.nn.Module) else model)


def call_without_data(task: Task, model: Any, inputs: list[Any]) -> None:
    """Call a model on the meta device in the task's form, so that it compiles its kernels."""
    model = task.adapt(model)
    if task.form.backward:
        inputs = [*inputs, Requests(model, marked=()).for_layout(inputs)()]
    model(*inputs)


def drew_on_host(seed: int) -> bool:
    """Whether anything has used the host's generator since it was given this seed."""
    fresh = torch.Generator().manual_seed(seed)
    return not torch.equal(torch.default_generator.get_state(), fresh.get_state())


def named_state(model: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """Each parameter, buffer and plain tensor attribute. A sparse one is left to the seed."""
    named = ((name, value) for name, value in _tensors_of(model) if not is_lazy(value))
    return ((name, value) for name, value in named if value.layout is torch.strided)


def all_weights(model: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """As `named_state`, followed by the other tensors that the model holds in containers."""
    direct = list(named_state(model))
    yield from direct
    seen = {address(tensor) for _, tensor in direct} | {0}
    for name, tensor in tucked_away(model):
        if not is_lazy(tensor) and address(tensor) not in seen:
            yield name, tensor


def lazy_state(model: Any) -> dict[str, Any]:
    """The weights of lazy layers, which have no shape until the first call."""
    return {name: value for name, value in _tensors_of(model) if is_lazy(value)}


def _tensors_of(model: Any) -> Iterator[tuple[str, torch.Tensor]]:
    modules = model.named_modules() if isinstance(model, torch.nn.Module) else ()
    for prefix, module in modules:
        for name, value in module_attributes(module).items():
            if isinstance(value, torch.Tensor):
                yield f"{prefix}.{name}" if prefix else name, value


def weights(model: Any) -> dict[str, torch.Tensor]:
    return {name: tensor.detach() for name, tensor in named_state(model)}


def is_short(seconds: float) -> bool:
    """Whether a call is short enough for the state of the host's caches to show in its time.

    After the judge's checks they are cold, which adds up to 0.15 ms to a launch.
    """
    return seconds < 5e-3


def needs_warm_up(last_seconds: float, device: Device) -> bool:
    """Behind a head start the host's caches do not matter, and a warm-up would favour one side.

    It leaves the baseline's code in a GPU's instruction cache, which is worth 0.2 to 1 µs. The
    candidate's does not stay there, because the judge uses the device to hand over the inputs.
    """
    return is_short(last_seconds) and not device.timer.head_start


def warm_up(model: Any, inputs: list[Any], device: Device) -> None:
    """One call, or for the quickest a few, since branch predictors take more than one."""
    deadline = perf_counter() + 1e-3
    for _ in range(4):
        model(*inputs)
        device.synchronize()
        if perf_counter() > deadline:
            break


def cold_call(
    model: Any, inputs: list[Any], device: Device, flush: bool
) -> tuple[Any, float, float]:
    """A call in the judge's process: its output, the timer's seconds, and the host's."""
    device.synchronize()
    device.timer.reset()
    if flush:
        with device.timer.left_out():
            device.flush_cache()
        device.synchronize()
    output, on_host = timed_call(model, inputs, device)
    seconds = device.timer.read() or on_host
    return output, seconds, max(on_host - device.timer.head_start, seconds)


def timed_call(model: Any, inputs: list[Any], device: Device) -> tuple[Any, float]:
    """The output, and the host's seconds from the call until every stream of the device is idle.

    The device's timer can be read afterwards.
    """
    clock, make_plain, synchronize, timer = perf_counter, plain, device.synchronize, device.timer
    gc.disable()
    try:
        timer.start()
        start = clock()
        output = make_plain(model(*inputs))
        timer.stop()
        synchronize()
        return output, clock() - start
    finally:
        gc.enable()
