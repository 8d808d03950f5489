import torch
import torch.nn as nn


class Model(nn.Module):
    """Divides each row by the mean (not the sum) of its absolute values.

    Input x: (batch_size, dim)
    Output: (batch_size, dim)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x / torch.mean(torch.abs(x), dim=1, keepdim=True)


batch_size = 32768
dim = 65535


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, dim)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 1024
    dim = 4095


class Medium:
    batch_size = 4096


VARIED = ("batch_size", "dim")
