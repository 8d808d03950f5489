import torch
import torch.nn as nn


class Model(nn.Module):
    """Local multi-head self-attention: i attends to j if i - window_size <= j < i + window_size.

    nn.MultiheadAttention projects x to queries, keys and values, computes softmax(Q K^T /
    sqrt(head_dim)) V in each head, and projects the joined heads.

    Input and output: (batch_size, seq_len, d_model).
    """

    attn_mask: torch.Tensor

    def __init__(
        self, d_model: int = 256, num_heads: int = 4, window_size: int = 32, max_seq_len: int = 4096
    ) -> None:
        super().__init__()
        self.mha = nn.MultiheadAttention(d_model, num_heads, batch_first=True)
        pairs = torch.ones(max_seq_len, max_seq_len, dtype=torch.bool)
        blocked = pairs.tril(-window_size - 1) | pairs.triu(window_size)
        self.register_buffer("attn_mask", blocked, persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        length = x.shape[1]
        out: torch.Tensor = self.mha(x, x, x, attn_mask=self.attn_mask[:length, :length])[0]
        return out


batch_size = 16
seq_len = 128
d_model = 512
num_heads = 4
window_size = 32


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, seq_len, d_model)]


def get_init_inputs() -> list[object]:
    return [d_model, num_heads, window_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 10
    seq_len = 96
    d_model = 256
    window_size = 16


VARIED = ("batch_size", "seq_len")
