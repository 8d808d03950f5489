import torch
import torch.nn as nn


class Model(nn.Module):
    """2D convolution, average pooling, sigmoid, then the sum of all values of each sample.

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size,)
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, pool_kernel_size: int
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.avg_pool = nn.AvgPool2d(pool_kernel_size)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        x = self.avg_pool(x)
        return torch.sigmoid(x).sum(dim=(1, 2, 3))


batch_size = 128
in_channels = 8
out_channels = 64
height = 384
width = 384
kernel_size = 3
pool_kernel_size = 4


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, pool_kernel_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    out_channels = 32
    height = 160
    width = 160


class Medium:
    batch_size = 64


VARIED = ("batch_size", "height", "width")
