import torch
import torch.nn as nn


class Model(nn.Module):
    """Depthwise 2D convolution along the height: each channel has its own kernel_size x 1 filter.

    There is no bias unless `bias` is true.

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size, in_channels, height - kernel_size + 1, width), for stride 1, no padding and
        dilation 1
    """

    def __init__(
        self,
        in_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv2d = nn.Conv2d(
            in_channels,
            in_channels,
            (kernel_size, 1),
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=in_channels,
            bias=bias,
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.conv2d(x)
        return out


batch_size = 64
in_channels = 8
height = 512
width = 512
kernel_size = 3
stride = 1
padding = 0
dilation = 1


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, kernel_size, stride, padding, dilation]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    height = 288
    width = 288


VARIED = ("batch_size", "height", "width")
