import torch
import torch.nn as nn


class Model(nn.Module):
    """2D convolution, tanh(x) * scaling_factor, a learned bias for each channel, then max pooling.

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size, out_channels, out_height, out_width), where
        out_height = (height - kernel_size + 1) // pool_kernel_size, and likewise for the width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        scaling_factor: float,
        bias_shape: tuple[int, ...],
        pool_kernel_size: int,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.max_pool = nn.MaxPool2d(pool_kernel_size)
        self.scaling_factor = scaling_factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        x = torch.tanh(x) * self.scaling_factor + self.bias
        out: torch.Tensor = self.max_pool(x)
        return out


batch_size = 128
in_channels = 8
out_channels = 64
height = 256
width = 256
kernel_size = 3
scaling_factor = 2.0
bias_shape = (out_channels, 1, 1)
pool_kernel_size = 4


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, scaling_factor, bias_shape, pool_kernel_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    out_channels = 32
    height = 80
    width = 80


VARIED = ("batch_size", "height", "width")
