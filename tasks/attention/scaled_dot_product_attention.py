import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Attention in each head, without a mask: softmax(Q K^T / sqrt(head_dim)) V.

    Q, K, V and the output: (batch_size, num_heads, seq_len, head_dim).
    """

    def forward(self, Q: torch.Tensor, K: torch.Tensor, V: torch.Tensor) -> torch.Tensor:
        return F.scaled_dot_product_attention(Q, K, V)


batch_size = 32
num_heads = 32
seq_len = 512
head_dim = 1024


def get_inputs() -> list[torch.Tensor]:
    return [
        torch.rand(batch_size, num_heads, seq_len, head_dim),
        torch.rand(batch_size, num_heads, seq_len, head_dim),
        torch.rand(batch_size, num_heads, seq_len, head_dim),
    ]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    num_heads = 6
    seq_len = 96
    head_dim = 128


class Medium:
    batch_size = 8


VARIED = ("batch_size", "seq_len", "head_dim")
