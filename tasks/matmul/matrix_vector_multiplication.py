import torch
import torch.nn as nn


class Model(nn.Module):
    """A matrix times a column vector: A @ B.

    Input A: (M, K)
    Input B: (K, 1)
    Output: (M, 1)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.matmul(A, B)


M = 2048
K = 1048576


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(M, K)
    B = torch.rand(K, 1)
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    M = 256
    K = 24576


class Medium:
    M = 512


VARIED = ("M", "K")
