import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Trilinear upsampling of each channel by a factor of 2, with align_corners=True.

    Input x: (batch_size, channels, depth, height, width)
    Output: (batch_size, channels, 2 * depth, 2 * height, 2 * width)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.interpolate(x, scale_factor=(2, 2, 2), mode="trilinear", align_corners=True)


batch_size = 2
channels = 16
depth = 32
height = 32
width = 32


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    channels = 8
    depth = 16
    height = 16
    width = 16


VARIED = ("batch_size", "channels", "depth", "height", "width")
