import torch
import torch.nn as nn


class Model(nn.Module):
    """Adds a bias to each channel of a batch of images: out[n, c, h, w] = x[n, c, h, w] + bias[c].

    Input x: (batch_size, channels, height, width)
    Input bias: (channels,)
    Output: (batch_size, channels, height, width)
    """

    def forward(self, x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return x + bias.view(1, -1, 1, 1)


batch_size = 8
channels = 512
height = 32
width = 32


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, channels, height, width)
    bias = torch.rand(channels)
    return [x, bias]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "channels", "height", "width")
