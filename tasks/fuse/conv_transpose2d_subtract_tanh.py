import torch
import torch.nn as nn


class Model(nn.Module):
    """Transposed 2D convolution, subtraction of a learned value for each channel, then tanh.

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size, out_channels, out_height, out_width), where
        out_height = (height - 1) * stride - 2 * padding + kernel_size + output_padding,
        and likewise for the width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        bias_shape: tuple[int, ...],
        stride: int = 2,
        padding: int = 1,
        output_padding: int = 1,
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
        )
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        return torch.tanh(x - self.bias)


batch_size = 32
in_channels = 64
out_channels = 64
height = 256
width = 256
kernel_size = 4
bias_shape = (out_channels, 1, 1)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, bias_shape]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    in_channels = 32
    out_channels = 32
    height = 48
    width = 48


class Medium:
    batch_size = 16


VARIED = ("batch_size", "height", "width")
