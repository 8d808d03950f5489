import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Bilinear resize of each channel to a size given at each call, with align_corners=False.

    Input x: (batch_size, channels, height, width)
    Input target_size: the tuple (target_height, target_width)
    Output: (batch_size, channels, target_height, target_width)
    """

    def forward(self, x: torch.Tensor, target_size: tuple[int, int]) -> torch.Tensor:
        return F.interpolate(x, size=target_size, mode="bilinear", align_corners=False)


batch_size = 4
channels = 128
height = 100
width = 150
target_height = 200
target_width = 300


def get_inputs() -> list[object]:
    x = torch.rand(batch_size, channels, height, width)
    target_size = (target_height, target_width)
    return [x, target_size]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    channels = 64
    height = 50
    width = 76
    target_height = 100
    target_width = 152


VARIED = ("batch_size", "channels", "height", "width")
