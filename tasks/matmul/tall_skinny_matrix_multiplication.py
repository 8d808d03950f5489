import torch
import torch.nn as nn


class Model(nn.Module):
    """The product of a tall, narrow matrix and a short, wide one: A @ B.

    Input A: (M, K)
    Input B: (K, M)
    Output: (M, M)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.matmul(A, B)


M = 32768
K = 32


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(M, K)
    B = torch.rand(K, M)
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    M = 1792


class Medium:
    M = 16384


VARIED = ("M", "K")
