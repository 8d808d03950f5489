import torch
import torch.nn as nn


class Model(nn.Module):
    """A batch of matrix products: out[n] = A[n] @ B[n].

    Input A: (batch_size, M, K)
    Input B: (batch_size, K, N)
    Output: (batch_size, M, N)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.bmm(A, B)


batch_size = 128
M = 512
K = 1024
N = 2048


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(batch_size, M, K)
    B = torch.rand(batch_size, K, N)
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 8
    M = 128
    K = 256
    N = 512


VARIED = ("batch_size", "M", "K", "N")
