import torch
import torch.nn as nn


class Model(nn.Module):
    """Multiplies each element of a matrix by a number: A * s.

    Input A: (M, N)
    Input s: a Python float
    Output: (M, N)
    """

    def forward(self, A: torch.Tensor, s: float) -> torch.Tensor:
        return A * s


M = 65536
N = 16384


def get_inputs() -> list[object]:
    A = torch.rand(M, N)
    s = 3.14
    return [A, s]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    M = 6144
    N = 1024


class Medium:
    M = 16384


VARIED = ("M", "N")
