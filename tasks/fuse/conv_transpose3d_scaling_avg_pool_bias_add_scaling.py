import torch
import torch.nn as nn


class Model(nn.Module):
    """Transposed 3D convolution, then (avg_pool(x * scale1) + bias) * scale2.

    The two scales are learned numbers, the bias is learned for each channel, and the pooling
    windows are 2 x 2 x 2.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, out_depth, out_height, out_width), where
        out_depth = ((depth - 1) * stride - 2 * padding + kernel_size) // 2,
        and likewise for the height and width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int,
        padding: int,
        scale1: float,
        scale2: float,
        bias_shape: tuple[int, ...],
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.scale1 = nn.Parameter(torch.tensor(scale1))
        self.avg_pool = nn.AvgPool3d(kernel_size=2)
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.scale2 = nn.Parameter(torch.tensor(scale2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        x = self.avg_pool(x * self.scale1)
        out: torch.Tensor = (x + self.bias) * self.scale2
        return out


batch_size = 128
in_channels = 3
out_channels = 16
depth = 16
height = 32
width = 32
kernel_size = 3
stride = 2
padding = 1
scale1 = 0.5
scale2 = 1.0
bias_shape = (out_channels, 1, 1, 1)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding, scale1, scale2, bias_shape]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    depth = 8
    height = 20
    width = 20


VARIED = ("batch_size", "depth", "height", "width")
