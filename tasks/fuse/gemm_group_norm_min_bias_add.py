import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, group norm, the minimum of each row, then a broadcast learned bias.

    The bias has four axes, so each row's minimum meets every bias value:
    out[0, j, i, 0] = minimum[i] + bias[0, j, 0, 0].

    Input x: (batch_size, in_features)
    Output: (1, out_features, batch_size, 1)
    """

    def __init__(
        self, in_features: int, out_features: int, num_groups: int, bias_shape: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.group_norm = nn.GroupNorm(num_groups, out_features)
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.gemm(x)
        x = self.group_norm(x)
        return torch.min(x, dim=1, keepdim=True).values + self.bias


batch_size = 1024
in_features = 8192
out_features = 8192
num_groups = 512
bias_shape = (1, out_features, 1, 1)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, num_groups, bias_shape]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    in_features = 1024
    out_features = 1024
    num_groups = 64


VARIED = ("batch_size",)
