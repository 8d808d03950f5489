import torch
import torch.nn as nn


class Model(nn.Module):
    """2D average pooling: the mean of each square window of side kernel_size.

    The stride defaults to kernel_size. Padding, if any, is zeros that count towards the mean.

    Input x: (batch_size, channels, height, width)
    Output: (batch_size, channels, out_height, out_width), where
        out_height = height // kernel_size with the default stride and padding,
        and likewise for the width
    """

    def __init__(self, kernel_size: int, stride: int | None = None, padding: int = 0) -> None:
        super().__init__()
        self.avg_pool = nn.AvgPool2d(kernel_size, stride=stride, padding=padding)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.avg_pool(x)
        return out


batch_size = 16
channels = 64
height = 512
width = 512
kernel_size = 11


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, height, width)]


def get_init_inputs() -> list[object]:
    return [kernel_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 8
    channels = 32
    height = 128
    width = 128


VARIED = ("batch_size", "channels", "height", "width")
