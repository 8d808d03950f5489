import torch
import torch.nn as nn


class Model(nn.Module):
    """Logical AND with one flag for each row: out[n, i, j] = a[n, i, j] and b[0, i, 0].

    Input a: (batch_size, seq_len, dim), bool
    Input b: (1, seq_len, 1), bool
    Output: (batch_size, seq_len, dim), bool
    """

    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a & b


batch_size = 128
seq_len = 512
dim = 1024


def get_inputs() -> list[torch.Tensor]:
    a = torch.randint(0, 2, (batch_size, seq_len, dim), dtype=torch.bool)
    b = torch.randint(0, 2, (1, seq_len, 1), dtype=torch.bool)
    return [a, b]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 24
    seq_len = 256
    dim = 512


VARIED = ("batch_size", "seq_len", "dim")
