import torch
import torch.nn as nn
import torch.nn.functional as F


class ShuffleUnit(nn.Module):
    """Grouped 1x1, depthwise 3x3, channel shuffle and grouped 1x1, plus a shortcut."""

    def __init__(self, in_channels: int, out_channels: int, groups: int = 3) -> None:
        super().__init__()
        self.groups = groups
        hidden = out_channels // 4
        self.conv1 = nn.Conv2d(in_channels, hidden, 1, groups=groups, bias=False)
        self.bn1 = nn.BatchNorm2d(hidden)
        self.conv2 = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden, bias=False)
        self.bn2 = nn.BatchNorm2d(hidden)
        self.conv3 = nn.Conv2d(hidden, out_channels, 1, groups=groups, bias=False)
        self.bn3 = nn.BatchNorm2d(out_channels)
        self.shortcut: nn.Module = nn.Identity()
        if in_channels != out_channels:
            self.shortcut = nn.Sequential(
                nn.Conv2d(in_channels, out_channels, 1, bias=False),
                nn.BatchNorm2d(out_channels),
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out = F.relu(self.bn1(self.conv1(x)))
        out = self.bn2(self.conv2(out))
        out = out.unflatten(1, (self.groups, -1)).transpose(1, 2).flatten(1, 2)  # channel shuffle
        out = F.relu(self.bn3(self.conv3(out)))
        out += self.shortcut(x)
        return out


def make_stage(in_channels: int, out_channels: int, repeats: int, groups: int) -> nn.Sequential:
    return nn.Sequential(
        ShuffleUnit(in_channels, out_channels, groups),
        *(ShuffleUnit(out_channels, out_channels, groups) for _ in range(repeats - 1)),
    )


class Model(nn.Module):
    """ShuffleNet variant whose stages all keep the resolution.

    A strided 3x3 convolution and max pool, three stages of shuffle units and a 1x1 convolution,
    then a global average pool and a linear layer. Batch norm follows every convolution.

    Input: (batch_size, 3, height, width). Output: (batch_size, num_classes).
    """

    def __init__(
        self,
        num_classes: int = 1000,
        groups: int = 3,
        stages_repeats: list[int] = [3, 7, 3],
        stages_out_channels: list[int] = [24, 240, 480, 960],
    ) -> None:
        super().__init__()
        channels = stages_out_channels
        self.conv1 = nn.Conv2d(3, channels[0], kernel_size=3, stride=2, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels[0])
        self.maxpool = nn.MaxPool2d(kernel_size=3, stride=2, padding=1)
        self.stage2 = make_stage(channels[0], channels[1], stages_repeats[0], groups)
        self.stage3 = make_stage(channels[1], channels[2], stages_repeats[1], groups)
        self.stage4 = make_stage(channels[2], channels[3], stages_repeats[2], groups)
        self.conv5 = nn.Conv2d(channels[3], 1024, kernel_size=1, bias=False)
        self.bn5 = nn.BatchNorm2d(1024)
        self.fc = nn.Linear(1024, num_classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.maxpool(F.relu(self.bn1(self.conv1(x))))
        x = self.stage4(self.stage3(self.stage2(x)))
        x = F.relu(self.bn5(self.conv5(x)))
        logits: torch.Tensor = self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))
        return logits


batch_size = 10
height = 224
width = 224
num_classes = 1000


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, 3, height, width)]


def get_init_inputs() -> list[object]:
    return [num_classes]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    height = 32
    width = 48
    num_classes = 100


VARIED = ("batch_size", "height", "width")
