import torch
import torch.nn as nn


class Bottleneck(nn.Module):
    """1x1, 3x3 and 1x1 convolutions plus a shortcut, which is projected if the shape changes."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        hidden = out_channels // 4
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or in_channels != out_channels:
            self.downsample = nn.Sequential(
                nn.Conv2d(in_channels, out_channels, 1, stride, bias=False),
                nn.BatchNorm2d(out_channels),
            )
        self.conv1 = nn.Conv2d(in_channels, hidden, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(hidden)
        self.conv2 = nn.Conv2d(hidden, hidden, 3, stride, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(hidden)
        self.conv3 = nn.Conv2d(hidden, out_channels, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(out_channels)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.relu(self.bn1(self.conv1(x)))
        out = self.relu(self.bn2(self.conv2(out)))
        out = self.bn3(self.conv3(out))
        out += self.downsample(x)
        return torch.relu_(out)


def make_stage(in_channels: int, out_channels: int, blocks: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        Bottleneck(in_channels, out_channels, stride),
        *(Bottleneck(out_channels, out_channels) for _ in range(blocks - 1)),
    )


class Model(nn.Module):
    """Bottleneck ResNet: a 7x7 convolution and max pool, then four stages of layers[i] blocks.

    A global average pool and a linear layer follow. Every convolution has a batch norm.

    Input: (batch_size, 3, height, width). Output: (batch_size, num_classes).
    """

    def __init__(self, layers: list[int], num_classes: int = 1000) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, kernel_size=7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.relu = nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool2d(kernel_size=3, stride=2, padding=1)
        self.layer1 = make_stage(64, 256, layers[0], stride=1)
        self.layer2 = make_stage(256, 512, layers[1], stride=2)
        self.layer3 = make_stage(512, 1024, layers[2], stride=2)
        self.layer4 = make_stage(1024, 2048, layers[3], stride=2)
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(2048, num_classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = stage(x)
        logits: torch.Tensor = self.fc(self.avgpool(x).flatten(1))
        return logits


batch_size = 10
height = 224
width = 224
num_classes = 1000
layers = [3, 4, 23, 3]


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, 3, height, width)]


def get_init_inputs() -> list[object]:
    return [layers, num_classes]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    height = 64
    width = 96
    num_classes = 100
    layers = [1, 2, 3, 1]


VARIED = ("batch_size", "height", "width")
