import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, multiplication by multiplier, then leaky ReLU.

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(
        self, in_features: int, out_features: int, multiplier: float, negative_slope: float
    ) -> None:
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.leaky_relu = nn.LeakyReLU(negative_slope)
        self.multiplier = multiplier

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.gemm(x)
        out: torch.Tensor = self.leaky_relu(x * self.multiplier)
        return out


batch_size = 1024
in_features = 8192
out_features = 8192
multiplier = 2.0
negative_slope = 0.1


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, multiplier, negative_slope]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    in_features = 1024
    out_features = 1024


VARIED = ("batch_size",)
