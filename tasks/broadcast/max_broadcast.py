import torch
import torch.nn as nn


class Model(nn.Module):
    """The larger of two broadcast tensors: out[n, i, j] = max(a[n, 0, j], b[0, i, 0]).

    Input a: (batch_size, 1, dim)
    Input b: (1, seq_len, 1)
    Output: (batch_size, seq_len, dim)
    """

    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return torch.maximum(a, b)


batch_size = 16
dim = 1024
seq_len = 256


def get_inputs() -> list[torch.Tensor]:
    a = torch.rand(batch_size, 1, dim)
    b = torch.rand(1, seq_len, 1)
    return [a, b]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "seq_len", "dim")
