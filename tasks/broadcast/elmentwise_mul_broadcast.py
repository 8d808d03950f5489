import torch
import torch.nn as nn


class Model(nn.Module):
    """Multiplies each row of a by each row of b: out[i, j, k] = a[i, 0, k] * b[0, j, k].

    Input a: (M, 1, dim)
    Input b: (1, N, dim)
    Output: (M, N, dim)
    """

    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a * b


M = 4
dim = 2048
N = 4


def get_inputs() -> list[torch.Tensor]:
    a = torch.rand(M, 1, dim)
    b = torch.rand(1, N, dim)
    return [a, b]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("dim",)
