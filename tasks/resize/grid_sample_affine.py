import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Warps each image by its own affine map, sampling bilinearly with zeros outside the image.

    The output pixel at (u, v) samples the input at theta[n] @ (u, v, 1). Coordinates run from -1 to
    1 between the image's outer edges (align_corners=False), u along the width and v along the
    height.

    Input x: (batch_size, channels, height, width)
    Input theta: (batch_size, 2, 3)
    Output: (batch_size, channels, height, width)
    """

    def forward(self, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        grid = F.affine_grid(theta, list(x.shape), align_corners=False)
        return F.grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False)


batch_size = 8
channels = 64
height = 128
width = 128


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, channels, height, width)
    rotation = torch.tensor([[0.866, -0.5, 0.0], [0.5, 0.866, 0.0]])
    theta = rotation.repeat(batch_size, 1, 1)
    return [x, theta]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    channels = 32
    height = 96
    width = 96


VARIED = ("batch_size", "channels", "height", "width")
