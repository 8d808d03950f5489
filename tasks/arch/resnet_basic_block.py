import torch
import torch.nn as nn


class Model(nn.Module):
    """ResNet basic block: relu(bn2(conv2(relu(bn1(conv1(x))))) + downsample(x)).

    Both convolutions are 3x3. The shortcut is always a 1x1 convolution with batch norm.

    Input: (batch_size, in_channels, height, width). Output: (batch_size, out_channels,
    ceil(height / stride), ceil(width / stride)).
    """

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.relu = nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.downsample = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 1, stride, bias=False),
            nn.BatchNorm2d(out_channels),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.relu(self.bn1(self.conv1(x)))
        out = self.bn2(self.conv2(out))
        out += self.downsample(x)
        return torch.relu_(out)


batch_size = 10
in_channels = 3
out_channels = 64
stride = 1
height = 224
width = 224


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, stride]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 8
    out_channels = 32
    height = 48
    width = 64


VARIED = ("batch_size", "height", "width")
