import torch
import torch.nn as nn


class Model(nn.Module):
    """Raises each column to its own power: out[i, j] = x[i, j] ** exponent[j].

    Input x: (batch_size, dim)
    Input exponent: (dim,)
    Output: (batch_size, dim)
    """

    def forward(self, x: torch.Tensor, exponent: torch.Tensor) -> torch.Tensor:
        return torch.pow(x, exponent)


batch_size = 4
dim = 2048


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, dim) + 0.01
    exponent = torch.full((dim,), 0.5)
    return [x, exponent]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "dim")
