import torch
import torch.nn as nn


class Model(nn.Module):
    """Softsign: x / (1 + |x|) for each element.

    Input x: (batch_size, dim)
    Output: (batch_size, dim)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x / (1 + torch.abs(x))


batch_size = 4096
dim = 393216


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, dim)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 256
    dim = 16384


class Medium:
    batch_size = 512


VARIED = ("batch_size", "dim")
