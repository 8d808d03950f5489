import torch
import torch.nn as nn


class Model(nn.Module):
    """Takes each row from x or y: out[n, i, j] = x[n, i, j] if cond[0, i, 0] else y[n, i, j].

    Input cond: (1, seq_len, 1), bool
    Input x: (batch_size, seq_len, dim)
    Input y: (batch_size, seq_len, dim)
    Output: (batch_size, seq_len, dim)
    """

    def forward(self, cond: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.where(cond, x, y)


batch_size = 64
seq_len = 512
dim = 64


def get_inputs() -> list[torch.Tensor]:
    cond = torch.randint(0, 2, (1, seq_len, 1), dtype=torch.bool)
    x = torch.rand(batch_size, seq_len, dim)
    y = torch.rand(batch_size, seq_len, dim)
    return [cond, x, y]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "seq_len", "dim")
