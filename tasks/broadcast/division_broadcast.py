import torch
import torch.nn as nn


class Model(nn.Module):
    """Divides each channel by its own scale: out[n, c, h, w] = x[n, c, h, w] / scale[c, 0, 0].

    Input x: (batch_size, channels, height, width)
    Input scale: (channels, 1, 1)
    Output: (batch_size, channels, height, width)
    """

    def forward(self, x: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
        return x / scale


batch_size = 8
channels = 3
height = 32
width = 128


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, channels, height, width)
    scale = torch.rand(channels, 1, 1)
    return [x, scale]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "height", "width")
