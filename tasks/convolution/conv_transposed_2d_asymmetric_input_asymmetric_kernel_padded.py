import torch
import torch.nn as nn


class Model(nn.Module):
    """Transposed 2D convolution of a non-square input with a non-square kernel and padding.

    There is no bias unless `bias` is true.

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size, out_channels, out_height, out_width), where
        out_height = (height - 1) * stride[0] - 2 * padding[0] + kernel_size[0],
        and likewise for the width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, int],
        stride: tuple[int, int] = (1, 1),
        padding: tuple[int, int] = (0, 0),
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv_transpose2d = nn.ConvTranspose2d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding, bias=bias
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.conv_transpose2d(x)
        return out


batch_size = 8
in_channels = 32
out_channels = 32
height = 512
width = 1024
kernel_size = (3, 7)
stride = (1, 1)
padding = (1, 3)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    height = 56
    width = 112


VARIED = ("batch_size", "height", "width")
