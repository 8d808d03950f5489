import torch
import torch.nn as nn


class Model(nn.Module):
    """2D convolution, the minimum over the channels, then tanh twice.

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size, 1, out_height, out_width), where
        out_height = height - kernel_size + 1, and likewise for the width
    """

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        x = torch.min(x, dim=1, keepdim=True).values
        return torch.tanh(torch.tanh(x))


batch_size = 128
in_channels = 16
out_channels = 64
height = 256
width = 256
kernel_size = 3


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    out_channels = 32
    height = 112
    width = 112


VARIED = ("batch_size", "height", "width")
