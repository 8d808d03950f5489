import torch
import torch.nn as nn


class Model(nn.Module):
    """Transposed 3D convolution of a cubic input with a non-cubic kernel.

    There is no bias unless `bias` is true.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, out_depth, out_height, out_width), where
        out_depth = (depth - 1) * stride[0] - 2 * padding[0] + kernel_size[0] + output_padding[0],
        and likewise for the height and width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, int, int],
        stride: tuple[int, int, int] = (1, 1, 1),
        padding: tuple[int, int, int] = (0, 0, 0),
        output_padding: tuple[int, int, int] = (0, 0, 0),
        groups: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv_transpose3d = nn.ConvTranspose3d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
            groups=groups,
            bias=bias,
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.conv_transpose3d(x)
        return out


batch_size = 16
in_channels = 32
out_channels = 64
depth = 64
height = 64
width = 64
kernel_size = (3, 5, 5)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    in_channels = 8
    out_channels = 16
    depth = 24
    height = 24
    width = 24


VARIED = ("batch_size", "depth", "height", "width")
