import torch
import torch.nn as nn


class Model(nn.Module):
    """A 4D tensor times a matrix: out[b, i, j, k] = sum over l of A[b, i, j, l] * B[l, k].

    Input A: (batch_size, height, width, K)
    Input B: (K, N)
    Output: (batch_size, height, width, N)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.einsum("bijl,lk->bijk", A, B)


batch_size = 8
height = 256
width = 512
K = 256
N = 768


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(batch_size, height, width, K)
    B = torch.rand(K, N)
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    height = 32
    width = 64
    K = 128
    N = 384


class Medium:
    batch_size = 2


VARIED = ("batch_size", "K", "height", "N", "width")
