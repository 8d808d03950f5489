import torch
import torch.nn as nn
import torch.nn.functional as F


class DenseBlock(nn.Module):
    """Each layer reads all the channels so far and appends growth_rate more."""

    def __init__(self, num_layers: int, num_input_features: int, growth_rate: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        for i in range(num_layers):
            channels = num_input_features + i * growth_rate
            layer = nn.Sequential(
                nn.BatchNorm2d(channels),
                nn.ReLU(inplace=True),
                nn.Conv2d(channels, growth_rate, kernel_size=3, padding=1, bias=False),
                nn.Dropout(0.0),
            )
            self.layers.append(layer)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = [x]
        for layer in self.layers:
            features.append(layer(x))
            x = torch.cat(features, dim=1)
        return x


class Transition(nn.Module):
    """Changes the number of channels and halves the resolution."""

    def __init__(self, num_input_features: int, num_output_features: int) -> None:
        super().__init__()
        self.transition = nn.Sequential(
            nn.BatchNorm2d(num_input_features),
            nn.ReLU(inplace=True),
            nn.Conv2d(num_input_features, num_output_features, kernel_size=1, bias=False),
            nn.AvgPool2d(kernel_size=2, stride=2),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.transition(x)
        return out


class Model(nn.Module):
    """DenseNet-121 without bottleneck convolutions.

    A 7x7 convolution, batch norm, ReLU and max pool lead into four dense blocks, with a transition
    that halves the channels between each two. Batch norm, ReLU, a global average pool and a linear
    layer follow. The dropout rate is zero.

    Input: (batch_size, 3, height, width). Output: (batch_size, num_classes).
    """

    def __init__(self, growth_rate: int = 32, num_classes: int = 1000) -> None:
        super().__init__()
        channels = 64
        self.features = nn.Sequential(
            nn.Conv2d(3, channels, kernel_size=7, stride=2, padding=3, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(kernel_size=3, stride=2, padding=1),
        )
        self.dense_blocks = nn.ModuleList()
        self.transition_layers = nn.ModuleList()
        for i, num_layers in enumerate([6, 12, 24, 16]):
            if i > 0:
                self.transition_layers.append(Transition(channels, channels // 2))
                channels //= 2
            self.dense_blocks.append(DenseBlock(num_layers, channels, growth_rate))
            channels += num_layers * growth_rate
        self.final_bn = nn.BatchNorm2d(channels)
        self.classifier = nn.Linear(channels, num_classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.features(x)
        for i, block in enumerate(self.dense_blocks):
            if i > 0:
                x = self.transition_layers[i - 1](x)
            x = block(x)
        x = F.relu(self.final_bn(x), inplace=True)
        logits: torch.Tensor = self.classifier(F.adaptive_avg_pool2d(x, 1).flatten(1))
        return logits


batch_size = 10
height = 224
width = 224
num_classes = 10
growth_rate = 32


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, 3, height, width)]


def get_init_inputs() -> list[object]:
    return [growth_rate, num_classes]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 3
    height = 64
    width = 96
    growth_rate = 8


VARIED = ("batch_size", "height", "width")
