import math

import torch
import torch.nn as nn


class Model(nn.Module):
    """GPT-style causal multi-head self-attention: position i attends to the positions j <= i.

    c_attn gives the queries, keys and values, every head computes softmax(Q K^T / sqrt(head_dim))
    V, and c_proj maps the joined heads. Dropout follows the softmax and c_proj.

    Input and output: (batch_size, seq_len, n_embd).
    """

    bias: torch.Tensor

    def __init__(
        self, n_embd: int, n_head: int, attn_pdrop: float, resid_pdrop: float, max_seqlen: int
    ) -> None:
        super().__init__()
        self.n_head = n_head
        self.c_attn = nn.Linear(n_embd, 3 * n_embd)
        self.c_proj = nn.Linear(n_embd, n_embd)
        self.attn_dropout = nn.Dropout(attn_pdrop)
        self.resid_dropout = nn.Dropout(resid_pdrop)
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
        context = self.attn_dropout(scores.softmax(dim=-1)) @ v
        out: torch.Tensor = self.resid_dropout(self.c_proj(context.transpose(1, 2).flatten(2)))
        return out


batch_size = 128
seq_len = 512
n_embd = 768
n_head = 8
attn_pdrop = 0.0
resid_pdrop = 0.0
max_seqlen = 1024


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, seq_len, n_embd)]


def get_init_inputs() -> list[object]:
    return [n_embd, n_head, attn_pdrop, resid_pdrop, max_seqlen]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 10
    seq_len = 96
    n_embd = 192
    max_seqlen = 256


VARIED = ("batch_size", "seq_len")
