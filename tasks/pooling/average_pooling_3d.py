import torch
import torch.nn as nn


class Model(nn.Module):
    """3D average pooling: the mean of each cubic window of side kernel_size.

    The input is padded with zeros, which count towards the mean.

    Input x: (batch_size, channels, depth, height, width)
    Output: (batch_size, channels, out_depth, out_height, out_width), where
        out_depth = (depth + 2 * padding - kernel_size) // stride + 1,
        and likewise for the height and width
    """

    def __init__(self, kernel_size: int, stride: int | None = None, padding: int = 0) -> None:
        super().__init__()
        self.avg_pool = nn.AvgPool3d(kernel_size, stride=stride, padding=padding)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.avg_pool(x)
        return out


batch_size = 16
channels = 32
depth = 128
height = 128
width = 256
kernel_size = 3
stride = 2
padding = 1


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [kernel_size, stride, padding]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    channels = 8
    depth = 32
    height = 32
    width = 64


class Medium:
    batch_size = 4


VARIED = ("batch_size", "channels", "depth", "height", "width")
