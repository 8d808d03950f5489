import torch
import torch.nn as nn


class Model(nn.Module):
    """Multi-head cross-attention: the sequence q attends to the sequence kv, without a mask.

    nn.MultiheadAttention projects q to queries and kv to keys and values, computes softmax(Q K^T /
    sqrt(head_dim)) V in each head, and projects the joined heads.

    Inputs: q (batch_size, q_len, d_model) and kv (batch_size, kv_len, d_model). Output: the shape
    of q.
    """

    def __init__(self, d_model: int = 512, num_heads: int = 8) -> None:
        super().__init__()
        self.mha = nn.MultiheadAttention(d_model, num_heads, batch_first=True)

    def forward(self, q: torch.Tensor, kv: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.mha(q, kv, kv)[0]
        return out


batch_size = 16
q_len = 64
kv_len = 128
d_model = 512
num_heads = 8


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, q_len, d_model), torch.rand(batch_size, kv_len, d_model)]


def get_init_inputs() -> list[object]:
    return [d_model, num_heads]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 12
    q_len = 48
    kv_len = 96
    d_model = 256


VARIED = ("batch_size", "q_len", "kv_len")
