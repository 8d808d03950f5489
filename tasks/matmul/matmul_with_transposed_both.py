import torch
import torch.nn as nn


class Model(nn.Module):
    """The matrix product A.T @ B.T.

    Input A: (K, M)
    Input B: (N, K)
    Output: (M, N)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.matmul(A.T, B.T)


M = 2048
K = 8192
N = 4096


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(K, M)
    B = torch.rand(N, K)
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    M = 256
    K = 1024
    N = 512


VARIED = ("K", "N", "M")
