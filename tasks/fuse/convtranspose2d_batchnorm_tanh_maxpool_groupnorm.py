import torch
import torch.nn as nn


class Model(nn.Module):
    """Transposed 2D convolution, batch norm, tanh, 2 x 2 max pooling, then group norm.

    The batch norm is in training mode: it uses the mean and biased variance of this batch. The
    constructor's groups argument has no effect.

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size, out_channels, out_height, out_width), where
        out_height = ((height - 1) * stride - 2 * padding + kernel_size) // 2,
        and likewise for the width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int,
        padding: int,
        groups: int,
        num_groups: int,
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.batch_norm = nn.BatchNorm2d(out_channels)
        self.tanh = nn.Tanh()
        self.max_pool = nn.MaxPool2d(kernel_size=2, stride=2)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        x = self.batch_norm(x)
        x = self.tanh(x)
        x = self.max_pool(x)
        out: torch.Tensor = self.group_norm(x)
        return out


batch_size = 512
in_channels = 64
out_channels = 128
height = 32
width = 32
kernel_size = 5
stride = 1
padding = 1
groups = 8
num_groups = 8


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding, groups, num_groups]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 6
    in_channels = 16
    out_channels = 48


VARIED = ("batch_size", "height", "width")
