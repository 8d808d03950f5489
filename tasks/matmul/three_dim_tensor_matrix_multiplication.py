import torch
import torch.nn as nn


class Model(nn.Module):
    """Each matrix of a batch times one shared matrix: out[n] = A[n] @ B.

    Input A: (batch_size, M, K)
    Input B: (K, N)
    Output: (batch_size, M, N)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.matmul(A, B)


batch_size = 16
M = 1024
K = 2048
N = 768


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(batch_size, M, K)
    B = torch.rand(K, N)
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    M = 256
    K = 512
    N = 192


VARIED = ("batch_size", "K", "M", "N")
