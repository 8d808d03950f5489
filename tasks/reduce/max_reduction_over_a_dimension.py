import torch
import torch.nn as nn


class Model(nn.Module):
    """The largest value along axis `dim`, which is removed.

    Input x: (batch_size, dim1, dim2)
    Output: (batch_size, dim2), for dim = 1
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.max(x, dim=self.dim).values


batch_size = 128
dim1 = 4096
dim2 = 4096
dim = 1


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, dim1, dim2)]


def get_init_inputs() -> list[object]:
    return [dim]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 48
    dim1 = 256
    dim2 = 256


class Medium:
    batch_size = 32


VARIED = ("batch_size", "dim1", "dim2")
