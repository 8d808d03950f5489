import torch
import torch.nn as nn


class Model(nn.Module):
    """AlexNet's first layer: a 2D convolution with 96 filters of 11 x 11 and a bias.

    The stride is 4, and the input is padded with 2 zeros on each side. The constructor's
    num_classes argument has no effect.

    Input x: (batch_size, 3, height, width)
    Output: (batch_size, 96, out_height, out_width), where
        out_height = (height - 7) // 4 + 1, and likewise for the width
    """

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 96, kernel_size=11, stride=4, padding=2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.conv1(x)
        return out


batch_size = 256
height = 224
width = 224
num_classes = 1000


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, 3, height, width)]


def get_init_inputs() -> list[object]:
    return [num_classes]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 8
    height = 128
    width = 128


VARIED = ("batch_size", "height", "width")
