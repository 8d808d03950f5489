import torch
import torch.nn as nn


class Model(nn.Module):
    """The product of two upper triangular matrices: triu(A @ B).

    Input A: (N, N), zero below the diagonal
    Input B: (N, N), zero below the diagonal
    Output: (N, N), zero below the diagonal
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.triu(torch.matmul(A, B))


N = 4096


def get_inputs() -> list[torch.Tensor]:
    A = torch.triu(torch.rand(N, N))
    B = torch.triu(torch.rand(N, N))
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    N = 512


VARIED = ("N",)
