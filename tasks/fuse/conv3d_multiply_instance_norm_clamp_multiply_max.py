import torch
import torch.nn as nn


class Model(nn.Module):
    """3D convolution, scaling, instance norm, a clamp, scaling again, then a maximum.

    The maximum is over the channels. Both scalings use the same learned multiplier, one value for
    each channel. The instance norm has no learned scale or shift.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, out_depth, out_height, out_width), where
        out_depth = depth - kernel_size + 1, and likewise for the height and width
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        multiplier_shape: tuple[int, ...],
        clamp_min: float,
        clamp_max: float,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.multiplier = nn.Parameter(torch.randn(multiplier_shape))
        self.instance_norm = nn.InstanceNorm3d(out_channels)
        self.clamp_min = clamp_min
        self.clamp_max = clamp_max

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        x = self.instance_norm(x * self.multiplier)
        x = torch.clamp(x, self.clamp_min, self.clamp_max)
        return torch.max(x * self.multiplier, dim=1).values


batch_size = 128
in_channels = 3
out_channels = 16
depth = 16
height = 32
width = 32
kernel_size = 3
multiplier_shape = (out_channels, 1, 1, 1)
clamp_min = -1.0
clamp_max = 1.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, multiplier_shape, clamp_min, clamp_max]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4


VARIED = ("batch_size", "depth", "height", "width")
