import torch
import torch.nn as nn


class Model(nn.Module):
    """Subtracts a vector from each row: out[i, j] = x[i, j] - bias[j].

    Input x: (batch_size, dim)
    Input bias: (dim,)
    Output: (batch_size, dim)
    """

    def forward(self, x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return x - bias


batch_size = 8
dim = 4096


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, dim)
    bias = torch.rand(dim)
    return [x, bias]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "dim")
