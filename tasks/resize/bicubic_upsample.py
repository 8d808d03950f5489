import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Bicubic resize of each channel to 256 x 256, with align_corners=True.

    The cubic convolution kernel has A = -0.75, and samples beyond the border repeat the edge.

    Input x: (batch_size, channels, height, width)
    Output: (batch_size, channels, 256, 256)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.interpolate(x, size=(256, 256), mode="bicubic", align_corners=True)


batch_size = 4
channels = 64
height = 64
width = 64


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, height, width)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    channels = 8


VARIED = ("batch_size", "channels", "height", "width")
