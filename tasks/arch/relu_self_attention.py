import math

import torch
import torch.nn as nn


class Model(nn.Module):
    """Causal multi-head self-attention with ReLU in place of softmax.

    c_attn gives the queries, keys and values. Every head computes relu(Q K^T / sqrt(head_dim)) V
    over the positions j <= i, and the heads are joined with no output projection.

    Input and output: (batch_size, seq_len, n_embd).
    """

    bias: torch.Tensor

    def __init__(self, n_embd: int, n_head: int, max_seqlen: int) -> None:
        super().__init__()
        self.n_head = n_head
        self.c_attn = nn.Linear(n_embd, 3 * n_embd)
        self.c_proj = nn.Linear(n_embd, n_embd)  # never read
        allowed = torch.ones(max_seqlen, max_seqlen).tril()
        self.register_buffer("bias", allowed.view(1, 1, max_seqlen, max_seqlen))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        length = x.shape[1]
        q, k, v = (
            part.unflatten(2, (self.n_head, -1)).transpose(1, 2)
            for part in self.c_attn(x).chunk(3, dim=2)
        )
        scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(q.shape[-1]))
        scores = scores.masked_fill(self.bias[:, :, :length, :length] == 0, -math.inf)
        context: torch.Tensor = torch.relu(scores) @ v
        return context.transpose(1, 2).flatten(2)


batch_size = 16
max_seqlen = 1024
seq_len = max_seqlen
n_embd = 768
n_head = 12


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, seq_len, n_embd)]


def get_init_inputs() -> list[object]:
    return [n_embd, n_head, max_seqlen]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 10
    max_seqlen = 128
    n_embd = 192
    n_head = 6


VARIED = ("batch_size",)
