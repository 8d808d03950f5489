import torch
import torch.nn as nn


class Model(nn.Module):
    """SqueezeNet fire module: a 1x1 convolution feeds a 1x1 and a 3x3, whose results are joined.

    A ReLU follows each convolution.

    Input: (batch_size, in_channels, height, width). Output: (batch_size, expand1x1_channels +
    expand3x3_channels, height, width).
    """

    def __init__(
        self,
        in_channels: int,
        squeeze_channels: int,
        expand1x1_channels: int,
        expand3x3_channels: int,
    ) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(in_channels, squeeze_channels, kernel_size=1)
        self.expand1x1 = nn.Conv2d(squeeze_channels, expand1x1_channels, kernel_size=1)
        self.expand3x3 = nn.Conv2d(squeeze_channels, expand3x3_channels, kernel_size=3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.squeeze(x).relu_()
        return torch.cat([self.expand1x1(x).relu_(), self.expand3x3(x).relu_()], dim=1)


batch_size = 128
in_channels = 3
squeeze_channels = 6
expand1x1_channels = 64
expand3x3_channels = 64
height = 256
width = 256


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, squeeze_channels, expand1x1_channels, expand3x3_channels]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    expand1x1_channels = 32
    expand3x3_channels = 48
    height = 56
    width = 72


class Medium:
    batch_size = 32


VARIED = ("batch_size", "height", "width")
