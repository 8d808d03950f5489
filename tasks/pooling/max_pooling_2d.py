import torch
import torch.nn as nn


class Model(nn.Module):
    """2D max pooling: the largest value in each square window of side kernel_size.

    Padding counts as negative infinity.

    Input x: (batch_size, channels, height, width)
    Output: (batch_size, channels, out_height, out_width), where
        out_height = (height + 2 * padding - kernel_size) // stride + 1, and likewise for the width
    """

    def __init__(self, kernel_size: int, stride: int, padding: int) -> None:
        super().__init__()
        self.maxpool = nn.MaxPool2d(kernel_size, stride=stride, padding=padding)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.maxpool(x)
        return out


batch_size = 32
channels = 64
height = 512
width = 512
kernel_size = 4
stride = 1
padding = 1


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, height, width)]


def get_init_inputs() -> list[object]:
    return [kernel_size, stride, padding]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    channels = 8
    height = 64
    width = 64


class Medium:
    batch_size = 8


VARIED = ("batch_size", "channels", "height", "width")
