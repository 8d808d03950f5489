import math

import torch
import torch.nn as nn


class Model(nn.Module):
    """Sliding-window causal self-attention: i attends to j if i - window_size <= j <= i.

    Every head computes softmax(Q K^T / sqrt(head_dim)) V over those positions, at most window_size
    + 1 of them, and out_proj maps the joined heads.

    Input and output: (batch_size, seq_len, d_model).
    """

    def __init__(self, d_model: int = 1024, num_heads: int = 16, window_size: int = 256) -> None:
        super().__init__()
        self.head_dim = d_model // num_heads
        self.window_size = window_size
        self.q_proj = nn.Linear(d_model, d_model)
        self.k_proj = nn.Linear(d_model, d_model)
        self.v_proj = nn.Linear(d_model, d_model)
        self.out_proj = nn.Linear(d_model, d_model)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = (*x.shape[:2], -1, self.head_dim)
        q = self.q_proj(x).view(heads)
        k = self.k_proj(x).view(heads)
        v = self.v_proj(x).view(heads)
        context = torch.zeros_like(q)
        for i in range(x.shape[1]):
            window = slice(max(0, i - self.window_size), i + 1)
            scores = torch.einsum("bqhd,bkhd->bhqk", q[:, i : i + 1], k[:, window])
            weights = (scores / math.sqrt(self.head_dim)).softmax(dim=-1)
            context[:, i : i + 1] = torch.einsum("bhqk,bkhd->bqhd", weights, v[:, window])
        out: torch.Tensor = self.out_proj(context.flatten(2))
        return out


batch_size = 4
seq_len = 2048
d_model = 1024
num_heads = 16
window_size = 256


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, seq_len, d_model)]


def get_init_inputs() -> list[object]:
    return [d_model, num_heads, window_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    seq_len = 96
    d_model = 128
    num_heads = 4
    window_size = 24


VARIED = ("batch_size", "seq_len")
