import torch
import torch.nn as nn


class Model(nn.Module):
    """2D instance norm with no learned scale or shift: (x - mean) / sqrt(var + 1e-5).

    The mean and biased variance are taken over height and width, separately for each sample and
    channel.

    Input x: (batch_size, num_features, height, width)
    Output: (batch_size, num_features, height, width)
    """

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.inorm = nn.InstanceNorm2d(num_features)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.inorm(x)
        return out


batch_size = 128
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
