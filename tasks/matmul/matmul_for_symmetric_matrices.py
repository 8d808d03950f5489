import torch
import torch.nn as nn


class Model(nn.Module):
    """The product of two symmetric matrices, A @ B, which need not be symmetric itself.

    Input A: (N, N), symmetric
    Input B: (N, N), symmetric
    Output: (N, N)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.matmul(A, B)


N = 4096


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(N, N)
    B = torch.rand(N, N)
    return [(A + A.T) / 2, (B + B.T) / 2]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    N = 512


VARIED = ("N",)
