import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Single-head attention of one new token over a key-value cache.

    Computes softmax(Q K_cache^T / sqrt(d_model)) V_cache, without a mask.

    Inputs: Q (batch_size, q_len, d_model); K_cache and V_cache (batch_size, kv_len, d_model).
    Output: the shape of Q.
    """

    def forward(
        self, Q: torch.Tensor, K_cache: torch.Tensor, V_cache: torch.Tensor
    ) -> torch.Tensor:
        return F.scaled_dot_product_attention(Q, K_cache, V_cache)


batch_size = 1
q_len = 1
kv_len = 2048
d_model = 4096


def get_inputs() -> list[torch.Tensor]:
    return [
        torch.rand(batch_size, q_len, d_model),
        torch.rand(batch_size, kv_len, d_model),
        torch.rand(batch_size, kv_len, d_model),
    ]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    d_model = 1536


VARIED = ("batch_size", "kv_len", "d_model")
