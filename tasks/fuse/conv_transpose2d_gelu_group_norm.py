import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Transposed 2D convolution, exact GELU, then group norm with num_groups groups.

    The constructor's groups argument has no effect.

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size, out_channels, out_height, out_width), where
        out_height = (height - 1) * stride + kernel_size, and likewise for the width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int,
        groups: int,
        num_groups: int,
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(
            in_channels, out_channels, kernel_size, stride=stride
        )
        self.group_norm = nn.GroupNorm(num_groups, out_channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        x = F.gelu(x)
        out: torch.Tensor = self.group_norm(x)
        return out


batch_size = 128
in_channels = 64
out_channels = 64
height = 256
width = 256
kernel_size = 3
stride = 1
groups = 8
num_groups = 8


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, groups, num_groups]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    in_channels = 32
    out_channels = 32
    height = 80
    width = 80


class Medium:
    batch_size = 64


VARIED = ("batch_size", "height", "width")
