import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Bilinear upsampling by a factor of 2, then an affine warp of each upsampled image.

    The output pixel at (u, v) samples the upsampled image bilinearly at theta[n] @ (u, v, 1), with
    zeros outside it. Coordinates run from -1 to 1, u along the width and v along the height. Both
    steps use align_corners=False.

    Input x: (batch_size, channels, height, width)
    Input theta: (batch_size, 2, 3)
    Output: (batch_size, channels, 2 * height, 2 * width)
    """

    def forward(self, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        x = F.interpolate(x, scale_factor=2.0, mode="bilinear", align_corners=False)
        grid = F.affine_grid(theta, list(x.shape), align_corners=False)
        return F.grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False)


batch_size = 2
channels = 64
height = 64
width = 64


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, channels, height, width)
    theta = torch.eye(2, 3).repeat(batch_size, 1, 1)
    return [x, theta]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    channels = 48
    height = 32
    width = 32


VARIED = ("batch_size", "channels", "height", "width")
