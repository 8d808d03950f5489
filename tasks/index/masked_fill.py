import torch
import torch.nn as nn


class Model(nn.Module):
    """A copy of x with negative infinity wherever mask is true.

    Input x: (batch_size, seq_len, seq_len)
    Input mask: (batch_size, seq_len, seq_len), bool
    Output: (batch_size, seq_len, seq_len)
    """

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return x.masked_fill(mask, float("-inf"))


batch_size = 64
seq_len = 512


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, seq_len, seq_len)
    mask = torch.randint(0, 2, (batch_size, seq_len, seq_len), dtype=torch.bool)
    return [x, mask]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    seq_len = 256


VARIED = ("batch_size", "seq_len")
