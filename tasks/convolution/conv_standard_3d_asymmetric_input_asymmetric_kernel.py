import torch
import torch.nn as nn


class Model(nn.Module):
    """3D convolution of a non-cubic input with a non-cubic kernel.

    There is no bias unless `bias` is true.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, out_depth, out_height, out_width), where
        out_depth = (depth + 2 * padding[0] - dilation[0] * (kernel_size[0] - 1) - 1)
            // stride[0] + 1,
        and likewise for the height and width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, int, int],
        stride: tuple[int, int, int] = (1, 1, 1),
        padding: tuple[int, int, int] = (0, 0, 0),
        dilation: tuple[int, int, int] = (1, 1, 1),
        groups: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv3d = nn.Conv3d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            bias=bias,
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.conv3d(x)
        return out


batch_size = 8
in_channels = 3
out_channels = 64
depth = 16
height = 128
width = 128
kernel_size = (3, 5, 7)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    out_channels = 32
    depth = 8
    height = 64
    width = 64


VARIED = ("batch_size", "depth", "height", "width")
