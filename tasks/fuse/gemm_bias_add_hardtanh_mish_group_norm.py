import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, a second learned bias, a clamp to [-1, 1], Mish, then group norm.

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(
        self, in_features: int, out_features: int, bias_shape: tuple[int, ...], num_groups: int
    ) -> None:
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.hardtanh = nn.Hardtanh()
        self.mish = nn.Mish()
        self.groupnorm = nn.GroupNorm(num_groups, out_features)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.gemm(x)
        x = self.hardtanh(x + self.bias)
        x = self.mish(x)
        out: torch.Tensor = self.groupnorm(x)
        return out


batch_size = 1024
in_features = 8192
out_features = 8192
bias_shape = (out_features,)
num_groups = 256


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, bias_shape, num_groups]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    in_features = 1024
    out_features = 1024
    num_groups = 32


VARIED = ("batch_size",)
