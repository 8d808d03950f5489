import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Hard tanh: each element clamped to [-1, 1].

    Input x: (batch_size, dim)
    Output: (batch_size, dim)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.hardtanh(x, min_val=-1.0, max_val=1.0)


batch_size = 4096
dim = 393216


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, dim)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 384
    dim = 16384


class Medium:
    batch_size = 512


VARIED = ("batch_size", "dim")
