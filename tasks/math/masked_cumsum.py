import torch
import torch.nn as nn


class Model(nn.Module):
    """Cumulative sum of x * mask along axis `dim`: elements whose mask is false count as zero.

    Input x: (batch_size, length)
    Input mask: (batch_size, length), bool
    Output: (batch_size, length)
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return torch.cumsum(x * mask, dim=self.dim)


batch_size = 32768
length = 32768
dim = 1


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, length)
    mask = torch.randint(0, 2, (batch_size, length), dtype=torch.bool)
    return [x, mask]


def get_init_inputs() -> list[object]:
    return [dim]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 1536
    length = 1536


class Medium:
    batch_size = 8192


VARIED = ("batch_size", "length")
