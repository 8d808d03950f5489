import torch
import torch.nn as nn


class Model(nn.Module):
    """Group norm: (x - mean) / sqrt(var + 1e-5), then a learned scale and shift for each channel.

    The channels form num_groups consecutive groups. The mean and biased variance are taken over a
    group's channels, height and width, separately for each sample.

    Input x: (batch_size, num_features, height, width)
    Output: (batch_size, num_features, height, width)
    """

    def __init__(self, num_features: int, num_groups: int) -> None:
        super().__init__()
        self.gn = nn.GroupNorm(num_groups, num_features)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.gn(x)
        return out


batch_size = 128
num_features = 64
height = 512
width = 512
num_groups = 8


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, num_features, height, width)]


def get_init_inputs() -> list[object]:
    return [num_features, num_groups]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    num_features = 32
    height = 96
    width = 96


class Medium:
    batch_size = 16


VARIED = ("batch_size", "height", "width")
