import torch
import torch.nn as nn


class Model(nn.Module):
    """Cumulative sum from the end of axis `dim`: for dim = 1, out[i, j] = sum(x[i, j:]).

    Input x: (batch_size, length)
    Output: (batch_size, length)
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cumsum(x.flip(self.dim), dim=self.dim).flip(self.dim)


batch_size = 32768
length = 32768
dim = 1


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, length)]


def get_init_inputs() -> list[object]:
    return [dim]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 1536
    length = 1536


class Medium:
    batch_size = 8192


VARIED = ("batch_size", "length")
