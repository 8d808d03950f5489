import torch
import torch.nn as nn


class Model(nn.Module):
    """Transposed 3D convolution, log-sum-exp over the channels, a gate, an offset, then a clamp.

    The gate is x * sigmoid(x + 3) / 6, which is not the usual hard swish. One learned number is
    subtracted from it, and the result is clamped to [-1, 1].

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, 1, out_depth, out_height, out_width), where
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
        bias_shape: tuple[int, ...],
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        x = torch.logsumexp(x, dim=1, keepdim=True)
        x = x * torch.sigmoid(x + 3) / 6
        return torch.clamp(x - self.bias, min=-1, max=1)


batch_size = 128
in_channels = 3
out_channels = 16
depth = 16
height = 32
width = 32
kernel_size = 3
stride = 2
padding = 1
bias_shape = (1, 1, 1, 1)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding, bias_shape]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    depth = 8
    height = 20
    width = 20


VARIED = ("batch_size", "depth", "height", "width")
