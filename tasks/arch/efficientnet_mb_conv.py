import torch
import torch.nn as nn


class Model(nn.Module):
    """MBConv block: a 1x1 expansion, a depthwise convolution and a 1x1 projection.

    Batch norm follows all three and ReLU6 the first two. The expansion is left out if expand_ratio
    is 1, and the input is added to the result if stride is 1 and the channel counts agree.

    Input: (batch_size, in_channels, height, width). Output: (batch_size, out_channels,
    ceil(height / stride), ceil(width / stride)).
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, stride: int, expand_ratio: int
    ) -> None:
        super().__init__()
        hidden = in_channels * expand_ratio
        self.use_residual = stride == 1 and in_channels == out_channels
        self.expand_conv: nn.Module = nn.Identity()
        if expand_ratio != 1:
            self.expand_conv = nn.Sequential(
                nn.Conv2d(in_channels, hidden, kernel_size=1, bias=False),
                nn.BatchNorm2d(hidden),
                nn.ReLU6(inplace=True),
            )
        padding = (kernel_size - 1) // 2
        self.depthwise_conv = nn.Sequential(
            nn.Conv2d(hidden, hidden, kernel_size, stride, padding, groups=hidden, bias=False),
            nn.BatchNorm2d(hidden),
            nn.ReLU6(inplace=True),
        )
        self.project_conv = nn.Sequential(
            nn.Conv2d(hidden, out_channels, kernel_size=1, bias=False), nn.BatchNorm2d(out_channels)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.project_conv(self.depthwise_conv(self.expand_conv(x)))
        if self.use_residual:
            out += x
        return out


batch_size = 10
in_channels = 112
out_channels = 192
kernel_size = 5
stride = 2
expand_ratio = 6
height = 224
width = 224


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, expand_ratio]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 8
    in_channels = 16
    out_channels = 28
    height = 40
    width = 56


VARIED = ("batch_size", "height", "width")
