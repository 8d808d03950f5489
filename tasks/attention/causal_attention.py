import torch
import torch.nn as nn


class Model(nn.Module):
    """Causal multi-head self-attention: position i attends to the positions j <= i.

    nn.MultiheadAttention projects x to queries, keys and values, computes softmax(Q K^T /
    sqrt(head_dim)) V in each head, and projects the joined heads.

    Input and output: (batch_size, seq_len, d_model).
    """

    causal_mask: torch.Tensor

    def __init__(self, d_model: int = 256, num_heads: int = 4, max_seq_len: int = 4096) -> None:
        super().__init__()
        self.mha = nn.MultiheadAttention(d_model, num_heads, batch_first=True)
        blocked = torch.ones(max_seq_len, max_seq_len, dtype=torch.bool).triu(1)
        self.register_buffer("causal_mask", blocked, persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        length = x.shape[1]
        out: torch.Tensor = self.mha(x, x, x, attn_mask=self.causal_mask[:length, :length])[0]
        return out


batch_size = 32
seq_len = 64
d_model = 512
num_heads = 4


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, seq_len, d_model)]


def get_init_inputs() -> list[object]:
    return [d_model, num_heads]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 24
    seq_len = 48
    d_model = 256


VARIED = ("batch_size", "seq_len")
