import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Single-head attention without a mask: softmax(Q K^T / sqrt(d_model)) V.

    Q, K, V and the output: (batch_size, seq_len, d_model).
    """

    def forward(self, Q: torch.Tensor, K: torch.Tensor, V: torch.Tensor) -> torch.Tensor:
        return F.scaled_dot_product_attention(Q, K, V)


batch_size = 1
seq_len = 2048
d_model = 4096


def get_inputs() -> list[torch.Tensor]:
    return [
        torch.rand(batch_size, seq_len, d_model),
        torch.rand(batch_size, seq_len, d_model),
        torch.rand(batch_size, seq_len, d_model),
    ]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    seq_len = 384
    d_model = 512


VARIED = ("batch_size", "seq_len", "d_model")
