import torch
import torch.nn as nn


class Model(nn.Module):
    """Transposed 3D convolution, ReLU, then group norm.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, out_depth, out_height, out_width), where
        out_depth = depth + kernel_size - 1, and likewise for the height and width
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, groups: int, bias: bool = False
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(in_channels, out_channels, kernel_size, bias=bias)
        self.relu = nn.ReLU()
        self.group_norm = nn.GroupNorm(groups, out_channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        x = self.relu(x)
        out: torch.Tensor = self.group_norm(x)
        return out


batch_size = 16
in_channels = 64
out_channels = 128
depth = 8
height = 16
width = 16
kernel_size = 3
groups = 8
bias = False


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, groups, bias]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    in_channels = 24
    out_channels = 48


VARIED = ("batch_size", "depth", "height", "width")
