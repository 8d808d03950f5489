import torch
import torch.nn as nn


class Model(nn.Module):
    """Transposed 3D convolution, scaling, max pooling, the spatial mean, then a clamp to [0, 1].

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, 1, 1, 1)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int,
        padding: int,
        scale: float,
        maxpool_kernel_size: int,
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.maxpool = nn.MaxPool3d(maxpool_kernel_size)
        self.global_avg_pool = nn.AdaptiveAvgPool3d((1, 1, 1))
        self.scale = scale

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        x = self.maxpool(x * self.scale)
        x = self.global_avg_pool(x)
        return torch.clamp(x, min=0, max=1)


batch_size = 128
in_channels = 3
out_channels = 16
depth = 16
height = 32
width = 32
kernel_size = 3
stride = 2
padding = 1
scale = 0.5
maxpool_kernel_size = 2


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding, scale, maxpool_kernel_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    depth = 8
    height = 20
    width = 20


VARIED = ("batch_size", "depth", "height", "width")
