import torch
import torch.nn as nn


class Model(nn.Module):
    """The matrix product A @ B, where the summed dimension K is far smaller than M and N.

    Input A: (M, K)
    Input B: (K, N)
    Output: (M, N)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.matmul(A, B)


M = 32768
K = 64
N = 32768


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(M, K)
    B = torch.rand(K, N)
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    M = 1536
    N = 1536


class Medium:
    M = 8192


VARIED = ("M", "K", "N")
