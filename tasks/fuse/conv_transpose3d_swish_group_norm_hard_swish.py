import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Transposed 3D convolution, swish (x * sigmoid(x)), group norm, then hard swish.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, out_depth, out_height, out_width), where
        out_depth = (depth - 1) * stride - 2 * padding + kernel_size,
        and likewise for the height and width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int,
        padding: int,
        groups: int,
        eps: float,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding, bias=bias
        )
        self.group_norm = nn.GroupNorm(groups, out_channels, eps=eps)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        x = x * torch.sigmoid(x)
        x = self.group_norm(x)
        return F.hardswish(x)


batch_size = 128
in_channels = 3
out_channels = 16
depth = 16
height = 32
width = 32
kernel_size = 3
stride = 2
padding = 1
groups = 4
eps = 1e-05


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding, groups, eps]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    depth = 8
    height = 20
    width = 20


VARIED = ("batch_size", "depth", "height", "width")
