import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Transposed 3D convolution, addition of a second input, then x * hardswish(x).

    The parameter self.bias is never read; the convolution has a bias of its own.

    Input x: (batch_size, in_channels, depth, height, width)
    Input add_input: (batch_size, out_channels, depth * stride, height * stride, width * stride)
    Output: (batch_size, out_channels, depth * stride, height * stride, width * stride)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int,
        padding: int,
        output_padding: int,
        bias_shape: tuple[int, ...],
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
        )
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x: torch.Tensor, add_input: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        x = x + add_input
        out: torch.Tensor = x * F.hardswish(x)
        return out


batch_size = 128
in_channels = 32
out_channels = 64
depth = 16
height = 16
width = 16
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
bias_shape = (out_channels, 1, 1, 1, 1)


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, in_channels, depth, height, width)
    add_input = torch.rand(
        batch_size, out_channels, depth * stride, height * stride, width * stride
    )
    return [x, add_input]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding, output_padding, bias_shape]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    in_channels = 8
    out_channels = 24
    depth = 12
    height = 12
    width = 12


VARIED = ("batch_size", "depth", "height", "width")
