import math

import torch
import torch.nn as nn


class Model(nn.Module):
    """Grouped-query self-attention without a mask.

    Each run of num_heads // num_kv_heads consecutive query heads shares one key and value head.
    Every head computes softmax(Q K^T / sqrt(head_dim)) V, and out_proj maps the joined heads.

    Input and output: (batch_size, seq_len, d_model).
    """

    def __init__(self, d_model: int = 1024, num_heads: int = 16, num_kv_heads: int = 4) -> None:
        super().__init__()
        self.head_dim = d_model // num_heads
        self.group_size = num_heads // num_kv_heads
        self.q_proj = nn.Linear(d_model, d_model)
        self.k_proj = nn.Linear(d_model, num_kv_heads * self.head_dim)
        self.v_proj = nn.Linear(d_model, num_kv_heads * self.head_dim)
        self.out_proj = nn.Linear(d_model, d_model)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = (*x.shape[:2], -1, self.head_dim)
        q = self.q_proj(x).view(heads)
        k = self.k_proj(x).view(heads).repeat_interleave(self.group_size, dim=2)
        v = self.v_proj(x).view(heads).repeat_interleave(self.group_size, dim=2)
        scores = torch.einsum("bqhd,bkhd->bhqk", q, k) / math.sqrt(self.head_dim)
        context = torch.einsum("bhqk,bkhd->bqhd", scores.softmax(dim=-1), v)
        out: torch.Tensor = self.out_proj(context.flatten(2))
        return out


batch_size = 8
seq_len = 128
d_model = 1024
num_heads = 16
num_kv_heads = 4


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, seq_len, d_model)]


def get_init_inputs() -> list[object]:
    return [d_model, num_heads, num_kv_heads]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 6
    seq_len = 112
    d_model = 384
    num_heads = 8
    num_kv_heads = 2


VARIED = ("batch_size", "seq_len")
