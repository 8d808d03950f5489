import torch
import torch.nn as nn


class Model(nn.Module):
    """Depthwise separable 2D convolution.

    Each channel is convolved with its own square filter, then a 1 x 1 convolution mixes the
    channels. There is no bias unless `bias` is true.

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size, out_channels, out_height, out_width), where
        out_height = (height + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1,
        and likewise for the width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(
            in_channels,
            in_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=in_channels,
            bias=bias,
        )
        self.pointwise = nn.Conv2d(in_channels, out_channels, kernel_size=1, bias=bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.depthwise(x)
        out: torch.Tensor = self.pointwise(x)
        return out


batch_size = 16
in_channels = 64
out_channels = 128
height = 512
width = 512
kernel_size = 3
stride = 1
padding = 1
dilation = 1


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding, dilation]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    in_channels = 16
    out_channels = 32
    height = 192
    width = 192


class Medium:
    batch_size = 8


VARIED = ("batch_size", "height", "width")
