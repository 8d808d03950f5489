"""CUDA's streams, events and graphs for an answer that runs without a GPU.

Everything runs at once and in order, so streams and events have nothing to do. A graph records its
operators and launches as they run, and a replay runs them again on the same tensors.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, Self

import torch

from kbharness.compat.dispatch import OperatorMode, written_arguments

_capturing: list["Graph"] = []


def install() -> None:
    stream = Stream()
    stand_ins = {
        "CUDAGraph": Graph,
        "Event": Event,
        "Stream": Stream,
        "current_stream": lambda *_, **__: stream,
        "default_stream": lambda *_, **__: stream,
        "graph": _captured,
        "graph_pool_handle": lambda: (0, 0),
        "is_current_stream_capturing": lambda: bool(_capturing),
        "set_stream": _nothing,
        "stream": lambda _: nullcontext(),
    }
    vars(torch.cuda).update(stand_ins)
    torch.Tensor.record_stream = _nothing  # type: ignore[method-assign]


def capture(step: Callable[[], object]) -> None:
    """Make a launch a part of the graph that is being captured, if there is one."""
    for graph in _capturing:
        graph.steps.append(step)


def _nothing(*_: Any, **__: Any) -> None:
    pass


class Event:
    """Stands in for `torch.cuda.Event`."""

    wait = synchronize = _nothing

    def __init__(self, *_: Any, **__: Any) -> None:
        self.record()

    def record(self, stream: object = None) -> None:
        self.seconds = time.perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, end_event: Self) -> float:
        return 1000 * (end_event.seconds - self.seconds)


class Stream:
    """Stands in for `torch.cuda.Stream`."""

    cuda_stream = 0
    device = torch.device("cuda", 0)
    __init__ = __enter__ = __exit__ = wait_stream = wait_event = synchronize = _nothing

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    def query(self) -> bool:
        return True


class Graph:
    """Stands in for `torch.cuda.CUDAGraph`."""

    def __init__(self, *_: Any, **__: Any) -> None:
        self.steps: list[Callable[[], object]] = []
        self._capture = ExitStack()

    def capture_begin(self, *_: Any, **__: Any) -> None:
        self.reset()
        _capturing.append(self)
        self._capture.enter_context(_Recorder())

    def capture_end(self) -> None:
        self._capture.close()
        _capturing.remove(self)

    def replay(self) -> None:
        with torch.no_grad():
            for step in self.steps:
                step()

    def reset(self) -> None:
        self.steps.clear()

    def pool(self) -> tuple[int, int]:
        return 0, 0


@contextmanager
def _captured(cuda_graph: Graph, *_: Any, **__: Any) -> Iterator[None]:
    cuda_graph.capture_begin()
    try:
        yield
    finally:
        cuda_graph.capture_end()


class _Recorder(OperatorMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs := kwargs or {}))
        # A GPU has no work to do for a view or an allocation.
        if not (func.is_view or torch.Tag.inplace_view in func.tags or "empty" in func.name()):
            step = partial(func, *args, **kwargs)
            capture(step if written_arguments(func, args, kwargs) else partial(_into, result, step))
        return result


def _into(targets: Any, compute: Callable[[], Any]) -> None:
    """Puts an operator's new results in the tensors that it gave during the capture."""
    results = compute()
    if not isinstance(targets, tuple | list):
        targets, results = [targets], [results]
    for target, result in zip(targets, results, strict=True):
        if isinstance(target, torch.Tensor):
            target.copy_(result)
