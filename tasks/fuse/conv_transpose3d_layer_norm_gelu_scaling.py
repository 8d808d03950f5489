import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Transposed 3D convolution, layer norm, exact GELU, then multiplication by scaling_factor.

    The layer norm runs over the last axis, not the channels, so out_width must equal out_channels.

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
        bias: bool = True,
        eps: float = 1e-05,
        scaling_factor: float = 1.0,
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding, bias=bias
        )
        self.layer_norm = nn.LayerNorm(out_channels, eps=eps)
        self.scaling_factor = scaling_factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        x = self.layer_norm(x)
        return F.gelu(x) * self.scaling_factor


batch_size = 32
in_channels = 32
out_channels = 64
depth = 16
height = 32
width = 32
kernel_size = 4
stride = 2
padding = 1
bias = True
eps = 1e-05
scaling_factor = 1.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding, bias, eps, scaling_factor]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    in_channels = 16
    out_channels = 32
    depth = 8
    height = 16
    width = 16


VARIED = ("batch_size", "depth", "height")
