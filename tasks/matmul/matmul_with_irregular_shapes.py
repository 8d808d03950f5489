import torch
import torch.nn as nn


class Model(nn.Module):
    """The matrix product A @ B, with odd sizes that no power-of-two tile divides.

    Input A: (M, K)
    Input B: (K, N)
    Output: (M, N)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.matmul(A, B)


M = 8205
K = 2949
N = 5921


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(M, K)
    B = torch.rand(K, N)
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    M = 821
    K = 295
    N = 593


VARIED = ("M", "K", "N")
