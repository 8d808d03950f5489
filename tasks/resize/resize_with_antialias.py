import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Antialiased bilinear resize of each channel to 128 x 128, with align_corners=False.

    When shrinking, the triangle filter is widened by the ratio of the sizes, and its weights are
    normalized over the pixels inside the image.

    Input x: (batch_size, channels, height, width)
    Output: (batch_size, channels, 128, 128)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.interpolate(
            x, size=(128, 128), mode="bilinear", align_corners=False, antialias=True
        )


batch_size = 8
channels = 3
height = 256
width = 256


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, height, width)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "height", "width")
