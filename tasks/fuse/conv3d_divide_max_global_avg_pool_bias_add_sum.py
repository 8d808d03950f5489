import torch
import torch.nn as nn


class Model(nn.Module):
    """3D convolution, division by divisor and max pooling, reduced to one number for each sample.

    Each pooled channel is averaged over all positions and gets a learned bias. The results are
    summed along axis sum_dim.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, 1, 1, 1), for sum_dim = 1
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, int, int],
        divisor: float,
        pool_size: tuple[int, int, int],
        bias_shape: tuple[int, ...],
        sum_dim: int,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.max_pool = nn.MaxPool3d(pool_size)
        self.global_avg_pool = nn.AdaptiveAvgPool3d((1, 1, 1))
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.divisor = divisor
        self.sum_dim = sum_dim

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        x = self.max_pool(x / self.divisor)
        x = self.global_avg_pool(x)
        return torch.sum(x + self.bias, dim=self.sum_dim)


batch_size = 128
in_channels = 8
out_channels = 16
depth = 16
height = 64
width = 64
kernel_size = (3, 3, 3)
divisor = 2.0
pool_size = (2, 2, 2)
bias_shape = (out_channels, 1, 1, 1)
sum_dim = 1


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, divisor, pool_size, bias_shape, sum_dim]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    depth = 14
    height = 56
    width = 56


VARIED = ("batch_size", "depth", "height", "width")
