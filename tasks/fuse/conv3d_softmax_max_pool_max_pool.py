import torch
import torch.nn as nn


class Model(nn.Module):
    """3D convolution, softmax over the channels, then max pooling twice.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, out_depth, out_height, out_width), where
        out_depth = (depth - kernel_size + 1) // pool_kernel_size**2,
        and likewise for the height and width
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, pool_kernel_size: int
    ) -> None:
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.pool1 = nn.MaxPool3d(pool_kernel_size)
        self.pool2 = nn.MaxPool3d(pool_kernel_size)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        x = torch.softmax(x, dim=1)
        x = self.pool1(x)
        out: torch.Tensor = self.pool2(x)
        return out


batch_size = 128
in_channels = 3
out_channels = 16
depth = 16
height = 32
width = 32
kernel_size = 3
pool_kernel_size = 2


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, pool_kernel_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    depth = 12
    height = 24
    width = 24


VARIED = ("batch_size", "depth", "height", "width")
