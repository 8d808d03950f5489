import math

import torch
import torch.nn as nn


class CausalSelfAttention(nn.Module):
    """Multi-head self-attention in which position i attends to the positions j <= i."""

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


class FeedForward(nn.Module):
    """Two linear layers around the tanh approximation of GELU."""

    def __init__(self, n_embd: int, pdrop: float) -> None:
        super().__init__()
        self.c_fc = nn.Linear(n_embd, 4 * n_embd)
        self.c_proj = nn.Linear(4 * n_embd, n_embd)
        self.dropout = nn.Dropout(pdrop)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.c_fc(x)
        x = 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * x**3)))
        out: torch.Tensor = self.dropout(self.c_proj(x))
        return out


class Model(nn.Module):
    """Pre-norm GPT block: x + attn(ln_1(x)) with causal attention, then x + mlp(ln_2(x)).

    Input and output: (batch_size, seq_len, n_embd).
    """

    def __init__(
        self, n_embd: int, n_head: int, attn_pdrop: float, resid_pdrop: float, max_seqlen: int
    ) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(n_embd)
        self.attn = CausalSelfAttention(n_embd, n_head, attn_pdrop, resid_pdrop, max_seqlen)
        self.ln_2 = nn.LayerNorm(n_embd)
        self.mlp = FeedForward(n_embd, resid_pdrop)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x + self.attn(self.ln_1(x))
        out: torch.Tensor = x + self.mlp(self.ln_2(x))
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
    n_embd = 128
    max_seqlen = 256


VARIED = ("batch_size", "seq_len")
