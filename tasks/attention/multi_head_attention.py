import torch
import torch.nn as nn


class Model(nn.Module):
    """Multi-head self-attention without a mask.

    nn.MultiheadAttention projects x to queries, keys and values, computes softmax(Q K^T /
    sqrt(head_dim)) V in each head, and projects the joined heads.

    Input and output: (batch_size, seq_len, d_model).
    """

    def __init__(self, d_model: int = 512, num_heads: int = 8) -> None:
        super().__init__()
        self.mha = nn.MultiheadAttention(d_model, num_heads, batch_first=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.mha(x, x, x)[0]
        return out


batch_size = 16
seq_len = 256
d_model = 512
num_heads = 8


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, seq_len, d_model)]


def get_init_inputs() -> list[object]:
    return [d_model, num_heads]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 10
    seq_len = 96
    d_model = 256


VARIED = ("batch_size", "seq_len")
