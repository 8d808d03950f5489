import math

import torch
import torch.nn as nn


class Model(nn.Module):
    """Multi-query self-attention without a mask: all query heads share one key and value head.

    Every head computes softmax(Q K^T / sqrt(head_dim)) V, and out_proj maps the joined heads.

    Input and output: (batch_size, seq_len, d_model).
    """

    def __init__(self, d_model: int = 4096, num_heads: int = 32) -> None:
        super().__init__()
        self.head_dim = d_model // num_heads
        self.q_proj = nn.Linear(d_model, d_model)
        self.k_proj = nn.Linear(d_model, self.head_dim)
        self.v_proj = nn.Linear(d_model, self.head_dim)
        self.out_proj = nn.Linear(d_model, d_model)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q = self.q_proj(x).view(*x.shape[:2], -1, self.head_dim)
        k = self.k_proj(x).unsqueeze(2)
        v = self.v_proj(x).unsqueeze(2)
        scores = torch.einsum("bqhd,bkhd->bhqk", q, k) / math.sqrt(self.head_dim)
        context = torch.einsum("bhqk,bkhd->bqhd", scores.softmax(dim=-1), v)
        out: torch.Tensor = self.out_proj(context.flatten(2))
        return out


batch_size = 2
seq_len = 4096
d_model = 4096
num_heads = 32


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, seq_len, d_model)]


def get_init_inputs() -> list[object]:
    return [d_model, num_heads]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    seq_len = 320
    d_model = 256
    num_heads = 8


class Medium:
    seq_len = 2048


VARIED = ("batch_size", "seq_len")
