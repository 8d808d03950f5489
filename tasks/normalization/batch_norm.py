import torch
import torch.nn as nn


class Model(nn.Module):
    """2D batch norm in training mode, so with the statistics of the batch itself.

    Each channel becomes (x - mean) / sqrt(var + 1e-5) * weight + bias, with its mean and biased
    variance taken over the batch, height and width.

    Input x: (batch_size, num_features, height, width)
    Output: (batch_size, num_features, height, width)
    """

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.bn = nn.BatchNorm2d(num_features)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.bn(x)
        return out


batch_size = 64
num_features = 64
height = 512
width = 512


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, num_features, height, width)]


def get_init_inputs() -> list[object]:
    return [num_features]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    num_features = 32
    height = 64
    width = 64


class Medium:
    batch_size = 16


VARIED = ("batch_size", "height", "width")
