import torch
import torch.nn as nn


class Model(nn.Module):
    """3D max pooling: the largest value in each cubic window of side kernel_size.

    Padding counts as negative infinity. return_indices and ceil_mode are false, so only the values
    are returned and sizes round down.

    Input x: (batch_size, channels, depth, height, width)
    Output: (batch_size, channels, out_depth, out_height, out_width), where
        out_depth = (depth + 2 * padding - kernel_size) // stride + 1,
        and likewise for the height and width
    """

    def __init__(
        self,
        kernel_size: int,
        stride: int | None = None,
        padding: int = 0,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.maxpool = nn.MaxPool3d(
            kernel_size,
            stride=stride,
            padding=padding,
            return_indices=return_indices,
            ceil_mode=ceil_mode,
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.maxpool(x)
        return out


batch_size = 16
channels = 32
depth = 128
height = 128
width = 128
kernel_size = 3
stride = 2
padding = 1


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [kernel_size, stride, padding]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    channels = 8
    depth = 32
    height = 32
    width = 32


class Medium:
    batch_size = 8


VARIED = ("batch_size", "channels", "depth", "height", "width")
