import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, swish (x * sigmoid(x)), a second learned bias, then group norm.

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(
        self, in_features: int, out_features: int, num_groups: int, bias_shape: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.matmul = nn.Linear(in_features, out_features)
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.group_norm = nn.GroupNorm(num_groups, out_features)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.matmul(x)
        x = x * torch.sigmoid(x) + self.bias
        out: torch.Tensor = self.group_norm(x)
        return out


batch_size = 32768
in_features = 1024
out_features = 4096
num_groups = 64
bias_shape = (out_features,)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, num_groups, bias_shape]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 1024
    in_features = 128
    out_features = 512
    num_groups = 8


VARIED = ("batch_size",)
