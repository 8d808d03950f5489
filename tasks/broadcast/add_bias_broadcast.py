import torch
import torch.nn as nn


class Model(nn.Module):
    """Adds one number, held in a tensor with no axes, to each element of a matrix.

    Input x: (batch_size, dim)
    Input bias: ()
    Output: (batch_size, dim)
    """

    def forward(self, x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return x + bias


batch_size = 4
dim = 2048


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, dim)
    bias = torch.tensor(3.1415)
    return [x, bias]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "dim")
