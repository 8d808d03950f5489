import torch
import torch.nn as nn


class Model(nn.Module):
    """A diagonal matrix times a dense one, diag(A) @ B: out[i, j] = A[i] * B[i, j].

    Input A: (N,), the diagonal
    Input B: (N, M)
    Output: (N, M)
    """

    def forward(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return torch.matmul(torch.diag(A), B)


N = 4096
M = 4096


def get_inputs() -> list[torch.Tensor]:
    A = torch.rand(N)
    B = torch.rand(N, M)
    return [A, B]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    N = 512
    M = 512


VARIED = ("N", "M")
