import torch
import torch.nn as nn


class Model(nn.Module):
    """3D convolution, group norm, min(x, min_value), a clamp, then dropout.

    The clamp is to [min_value, max_value]. The dropout is in training mode: it zeroes each element
    with probability dropout_p and divides the rest by 1 - dropout_p.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, out_depth, out_height, out_width), where
        out_depth = depth - kernel_size + 1, and likewise for the height and width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        groups: int,
        min_value: float,
        max_value: float,
        dropout_p: float,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.norm = nn.GroupNorm(groups, out_channels)
        self.dropout = nn.Dropout(dropout_p)
        self.min_value = min_value
        self.max_value = max_value

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        x = self.norm(x)
        x = torch.clamp(x, max=self.min_value)
        x = torch.clamp(x, min=self.min_value, max=self.max_value)
        out: torch.Tensor = self.dropout(x)
        return out


batch_size = 128
in_channels = 3
out_channels = 16
depth = 16
height = 64
width = 64
kernel_size = 3
groups = 8
min_value = 0.0
max_value = 1.0
dropout_p = 0.2


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, groups, min_value, max_value, dropout_p]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    depth = 10
    height = 40
    width = 40


VARIED = ("batch_size", "depth", "height", "width")
