import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """3D convolution, Mish, then tanh, where mish(x) = x * tanh(softplus(x)).

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, out_depth, out_height, out_width), where
        out_depth = (depth + 2 * padding - kernel_size) // stride + 1,
        and likewise for the height and width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        return torch.tanh(F.mish(x))


batch_size = 16
in_channels = 32
out_channels = 64
depth = 32
height = 64
width = 64
kernel_size = 3


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    in_channels = 8
    out_channels = 16
    depth = 20
    height = 40
    width = 40


VARIED = ("batch_size", "depth", "height", "width")
