import torch
import torch.nn as nn


class Model(nn.Module):
    """3D convolution with a kernel_size x kernel_size x 1 kernel, which does not mix the last axis.

    There is no bias unless `bias` is true.

    Input x: (batch_size, in_channels, height, width, depth)
    Output: (batch_size, out_channels, height - kernel_size + 1, width - kernel_size + 1, depth),
        for stride 1, no padding and dilation 1
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv3d = nn.Conv3d(
            in_channels,
            out_channels,
            (kernel_size, kernel_size, 1),
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            bias=bias,
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.conv3d(x)
        return out


batch_size = 16
in_channels = 3
out_channels = 64
height = 256
width = 256
depth = 10
kernel_size = 3


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width, depth)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    out_channels = 32
    height = 64
    width = 64


class Medium:
    batch_size = 8


VARIED = ("batch_size", "height", "width", "depth")
