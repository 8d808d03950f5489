import torch
import torch.nn as nn


class Model(nn.Module):
    """The product of two square matrices: A @ B.

    Input A: (N, N)
    Input B: (N, N)
    Output: (N, N)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.matmul(A, B)


N = 4096


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(N, N)
    B = torch.rand(N, N)
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    N = 512


VARIED = ("N",)
