import torch
import torch.nn as nn


class Model(nn.Module):
    """The matrix product A @ B, where the summed dimension K is far larger than M and N.

    Input A: (M, K)
    Input B: (K, N)
    Output: (M, N)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.matmul(A, B)


M = 256
K = 524288
N = 256


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(M, K)
    B = torch.rand(K, N)
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    M = 64
    K = 32768
    N = 64


VARIED = ("M", "K", "N")
