import torch
import torch.nn as nn


class Model(nn.Module):
    """2D convolution, instance norm with no learned scale or shift, then division by divide_by.

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size, out_channels, out_height, out_width), where
        out_height = height - kernel_size + 1, and likewise for the width
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, divide_by: float
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.instance_norm = nn.InstanceNorm2d(out_channels)
        self.divide_by = divide_by

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        x = self.instance_norm(x)
        out: torch.Tensor = x / self.divide_by
        return out


batch_size = 128
in_channels = 64
out_channels = 128
height = 128
width = 128
kernel_size = 3
divide_by = 2.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, divide_by]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    in_channels = 16
    out_channels = 32
    height = 112
    width = 112


VARIED = ("batch_size", "height", "width")
