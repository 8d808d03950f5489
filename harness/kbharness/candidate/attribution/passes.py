"""Divides a call into the part that is watched and the rest."""

from dataclasses import dataclass, field
from typing import Any

import torch

from kbharness.common.nested import plain, tensors
from kbharness.formats.messages.candidate import Pass
from kbharness.languages import Watcher
from kbharness.problems.variants.gradients import FORWARD, ForwardPass


@dataclass
class WatchedPart:
    """The whole call, or one of its passes. Call `before`, `run` and `after` in turn."""

    model: Any
    inputs: list[Any]
    only: Pass | None
    _forward: ForwardPass = field(init=False)

    def before(self) -> list[torch.Tensor]:
        """Returns what the watched part is given besides the inputs and weights."""
        if self.only != "backward":
            return []
        saved: list[torch.Tensor] = []

        def save(tensor: torch.Tensor) -> torch.Tensor:
            saved.append(tensor.detach())
            return saved[-1]

        with torch.autograd.graph.saved_tensors_hooks(save, lambda tensor: tensor):
            self._forward = self.model.forward_pass(*self.inputs)
        return [*saved, *tensors(self._forward.output)]

    def report_cpp_functions(self, watcher: Watcher) -> None:
        """Autograd calls a backward function in C++ without going through Python."""
        attached = tensors(self._forward.attached) if self.only == "backward" else []
        nodes = {tensor.grad_fn: None for tensor in attached}
        waiting = list(nodes)
        while waiting:
            if (node := waiting.pop()) is not None:
                waiting += [later for later, _ in node.next_functions if later not in nodes]
                nodes |= dict.fromkeys(later for later, _ in node.next_functions)
        for node in nodes:
            if node is not None and "CppNode" in node.name():
                node.register_prehook(lambda _: watcher.enter_own())
                node.register_hook(lambda *_: watcher.exit_own())

    def run(self) -> Any:
        if self.only == "forward":
            self._forward = self.model.forward_pass(*self.inputs)
            return self._forward.output
        return self._forward.backward() if self.only else plain(self.model(*self.inputs))

    def after(self, result: Any) -> Any:
        """The output of the whole call."""
        if not self.only:
            return result
        gradients = self._forward.backward() if self.only == "forward" else result
        return {FORWARD: self._forward.output, **gradients}
