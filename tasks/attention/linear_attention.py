import torch
import torch.nn as nn


class Model(nn.Module):
    """Linear attention: phi(Q) (phi(K)^T V), where phi(x) = relu(x) + 1e-6.

    There is no mask, scaling or normalisation.

    Q, K, V and the output: (batch_size, seq_len, d_model).
    """

    def forward(self, Q: torch.Tensor, K: torch.Tensor, V: torch.Tensor) -> torch.Tensor:
        q_features = torch.relu(Q) + 1e-6
        k_features = torch.relu(K) + 1e-6
        summary = torch.einsum("bkd,bkv->bdv", k_features, V)
        return torch.einsum("bqd,bdv->bqv", q_features, summary)


batch_size = 8
seq_len = 512
d_model = 1024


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
    batch_size = 6
    seq_len = 192
    d_model = 320


VARIED = ("batch_size", "seq_len", "d_model")
