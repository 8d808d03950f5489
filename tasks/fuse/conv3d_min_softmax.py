import torch
import torch.nn as nn


class Model(nn.Module):
    """3D convolution, the minimum along axis `dim`, then softmax over the channels.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, height - kernel_size + 1, width - kernel_size + 1), for
        dim = 2, the depth
    """

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, dim: int) -> None:
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.dim = dim

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        x = torch.min(x, dim=self.dim).values
        return torch.softmax(x, dim=1)


batch_size = 128
in_channels = 3
out_channels = 24
depth = 24
height = 32
width = 32
kernel_size = 3
dim = 2


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, dim]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4


VARIED = ("batch_size", "depth", "height", "width")
