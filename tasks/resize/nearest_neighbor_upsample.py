import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Nearest-neighbor upsampling by a factor of 4: out[n, c, i, j] = x[n, c, i // 4, j // 4].

    Input x: (batch_size, channels, height, width)
    Output: (batch_size, channels, 4 * height, 4 * width)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.interpolate(x, scale_factor=4.0, mode="nearest")


batch_size = 16
channels = 128
height = 32
width = 32


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, height, width)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    channels = 64


VARIED = ("batch_size", "channels", "height", "width")
