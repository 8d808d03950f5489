import torch
import torch.nn as nn


class Model(nn.Module):
    """Transposed 3D convolution, the mean over the depth, a bias, softmax, tanh, then scaling.

    The bias is learned, one value for each channel. The softmax runs over the channels.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, 1, out_height, out_width), where
        out_height = (height - 1) * stride - 2 * padding + kernel_size, and likewise for the width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int,
        padding: int,
        scaling_factor: float,
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.bias = nn.Parameter(torch.randn(1, out_channels, 1, 1, 1))
        self.scaling_factor = scaling_factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        x = x.mean(dim=2, keepdim=True) + self.bias
        x = torch.softmax(x, dim=1)
        return torch.tanh(x) * self.scaling_factor


batch_size = 16
in_channels = 16
out_channels = 64
depth = 32
height = 128
width = 128
kernel_size = 3
stride = 1
padding = 1
scaling_factor = 2.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding, scaling_factor]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    in_channels = 4
    out_channels = 16
    depth = 14
    height = 56
    width = 56


VARIED = ("batch_size", "depth", "height", "width")
