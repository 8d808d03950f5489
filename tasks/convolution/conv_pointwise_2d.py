import torch
import torch.nn as nn


class Model(nn.Module):
    """Pointwise (1 x 1) 2D convolution: the same linear map of the channels at each pixel.

    There is no bias unless `bias` is true.

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size, out_channels, height, width)
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = False) -> None:
        super().__init__()
        self.conv1d = nn.Conv2d(in_channels, out_channels, kernel_size=1, bias=bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.conv1d(x)
        return out


batch_size = 16
in_channels = 64
out_channels = 128
height = 1024
width = 1024


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    in_channels = 16
    out_channels = 32
    height = 192
    width = 192


class Medium:
    batch_size = 2


VARIED = ("batch_size", "height", "width")
