import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Bilinear upsampling of each channel by a factor of 2, with align_corners=False.

    Input x: (batch_size, channels, height, width)
    Output: (batch_size, channels, 2 * height, 2 * width)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.interpolate(x, scale_factor=2.0, mode="bilinear", align_corners=False)


batch_size = 8
channels = 256
height = 64
width = 64


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, height, width)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    channels = 32


VARIED = ("batch_size", "channels", "height", "width")
