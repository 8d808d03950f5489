import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """A linear layer, a second learned bias, swish, tanh, exact GELU, then a clamp to [-1, 1].

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(
        self, in_features: int, out_features: int, add_value_shape: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.matmul = nn.Linear(in_features, out_features)
        self.add_value = nn.Parameter(torch.randn(add_value_shape))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.matmul(x) + self.add_value
        x = x * torch.sigmoid(x)
        x = F.gelu(torch.tanh(x))
        return F.hardtanh(x, min_val=-1.0, max_val=1.0)


batch_size = 1024
in_features = 8192
out_features = 8192
add_value_shape = (out_features,)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, add_value_shape]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    in_features = 1024
    out_features = 1024


VARIED = ("batch_size",)
