import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Samples each image bilinearly at the points of a grid, with zeros outside the image.

    grid[n, i, j] is the point (u, v) that output pixel (i, j) samples. Coordinates run from -1 to 1
    between the image's outer edges (align_corners=False), u along the width and v along the height.

    Input x: (batch_size, channels, height, width)
    Input grid: (batch_size, height, width, 2)
    Output: (batch_size, channels, height, width)
    """

    def forward(self, x: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        return F.grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False)


batch_size = 4
channels = 3
height = 256
width = 256


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, channels, height, width)
    identity = F.affine_grid(torch.eye(2, 3)[None], [1, 1, height, width], align_corners=False)
    grid = identity + torch.rand(batch_size, height, width, 2) * 0.05
    return [x, grid]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "height", "width")
