import torch
import torch.nn as nn


class Model(nn.Module):
    """Average pooling, transposed 3D convolution, a clamp, spatial softmax, then a learned scale.

    The softmax runs over all positions of one channel of one sample. The scale has one value for
    each channel.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, out_depth, out_height, out_width), where
        out_depth = (depth // pool_kernel_size - 1) * stride - 2 * padding + kernel_size
            + output_padding,
        and likewise for the height and width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int,
        padding: int,
        output_padding: int,
        pool_kernel_size: int,
        clamp_min: float,
        clamp_max: float,
    ) -> None:
        super().__init__()
        self.avg_pool = nn.AvgPool3d(pool_kernel_size)
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
        )
        self.scale = nn.Parameter(torch.ones(1, out_channels, 1, 1, 1))
        self.clamp_min = clamp_min
        self.clamp_max = clamp_max

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.avg_pool(x)
        x = self.conv_transpose(x)
        x = torch.clamp(x, self.clamp_min, self.clamp_max)
        x = torch.softmax(x.flatten(2), dim=2).view(x.shape)
        return x * self.scale


batch_size = 32
in_channels = 32
out_channels = 64
depth = 32
height = 64
width = 64
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
pool_kernel_size = 2
clamp_min = 0.0
clamp_max = 1.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        output_padding,
        pool_kernel_size,
        clamp_min,
        clamp_max,
    ]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    in_channels = 8
    out_channels = 16
    depth = 24
    height = 48
    width = 48


VARIED = ("batch_size", "depth", "height", "width")
