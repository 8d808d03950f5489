"""The paper protocol runs without TF32, whatever an earlier task has used."""

import torch

from kbharness.judge.reference import Reference
from kbharness.platforms.cpu import CpuDevice
from kbharness.problems.task import Task

TASK = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.binary_cross_entropy(x, x)

def get_inputs():
    return [torch.rand(4, 8)]

def get_init_inputs():
    return []
"""


def test_a_task_whose_domain_is_checked_leaves_tf32_off():
    device, settings, inputs = CpuDevice(), [False], [torch.rand(4, 8)]
    device.allow_tf32 = settings.append
    reference = Reference(Task.load(TASK), device, seed=0, on_host=True)

    reference.study(inputs)
    reference.call(inputs, seed=0, flush=False)

    assert not any(settings)
