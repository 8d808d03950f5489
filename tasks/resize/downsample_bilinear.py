import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Bilinear resize of each channel to 60 x 80, with align_corners=False and no antialiasing.

    Input x: (batch_size, channels, height, width)
    Output: (batch_size, channels, 60, 80)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.interpolate(x, size=(60, 80), mode="bilinear", align_corners=False)


batch_size = 4
channels = 128
height = 240
width = 320


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, height, width)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    channels = 40


VARIED = ("batch_size", "channels", "height", "width")
