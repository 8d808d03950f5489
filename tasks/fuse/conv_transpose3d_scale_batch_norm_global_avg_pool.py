import torch
import torch.nn as nn


class Model(nn.Module):
    """Transposed 3D convolution, multiplication by scale_factor, batch norm, then the spatial mean.

    The batch norm is in training mode: it uses the mean and biased variance of this batch.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_channels, 1, 1, 1)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        scale_factor: float,
        eps: float = 1e-05,
        momentum: float = 0.1,
    ) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(in_channels, out_channels, kernel_size)
        self.batch_norm = nn.BatchNorm3d(out_channels, eps=eps, momentum=momentum)
        self.global_avg_pool = nn.AdaptiveAvgPool3d((1, 1, 1))
        self.scale_factor = scale_factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv_transpose(x)
        x = self.batch_norm(x * self.scale_factor)
        out: torch.Tensor = self.global_avg_pool(x)
        return out


batch_size = 16
in_channels = 64
out_channels = 128
depth = 16
height = 32
width = 32
kernel_size = 5
scale_factor = 2.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, scale_factor]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    in_channels = 8
    out_channels = 16
    depth = 10
    height = 20
    width = 20


VARIED = ("batch_size", "depth", "height", "width")
