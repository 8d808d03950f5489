import torch
import torch.nn as nn


def conv_bn_relu6(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    padding = kernel_size // 2
    return [
        nn.Conv2d(
            in_channels, out_channels, kernel_size, stride, padding, groups=groups, bias=False
        ),
        nn.BatchNorm2d(out_channels),
        nn.ReLU6(inplace=True),
    ]


def bottleneck(in_channels: int, out_channels: int, stride: int, expansion: int) -> nn.Sequential:
    """1x1 expansion (unless by 1), 3x3 depthwise convolution and linear 1x1 projection."""
    hidden = in_channels * expansion
    layers = conv_bn_relu6(in_channels, hidden, 1) if expansion != 1 else []
    layers += conv_bn_relu6(hidden, hidden, 3, stride, groups=hidden)
    layers += [nn.Conv2d(hidden, out_channels, 1, bias=False), nn.BatchNorm2d(out_channels)]
    return nn.Sequential(*layers)


class Model(nn.Module):
    """MobileNetV2 without residual connections.

    A strided 3x3 convolution, 17 bottleneck blocks and a 1x1 convolution, then a global average
    pool and a linear layer. Batch norm follows every convolution, and ReLU6 all but the blocks'
    projections. The dropout rate is zero.

    Input: (batch_size, 3, height, width). Output: (batch_size, num_classes).
    """

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        # (expansion, output channels, blocks, stride of the first block)
        stages = [
            (1, 16, 1, 1),
            (6, 24, 2, 2),
            (6, 32, 3, 2),
            (6, 64, 4, 2),
            (6, 96, 3, 1),
            (6, 160, 3, 2),
            (6, 320, 1, 1),
        ]
        channels = 32
        layers = conv_bn_relu6(3, channels, 3, stride=2)
        for expansion, out_channels, repeats, stride in stages:
            for i in range(repeats):
                layers.append(bottleneck(channels, out_channels, 1 if i else stride, expansion))
                channels = out_channels
        layers += conv_bn_relu6(channels, 1280, 1)
        self.features = nn.Sequential(*layers, nn.AdaptiveAvgPool2d((1, 1)))
        self.classifier = nn.Sequential(nn.Dropout(0.0), nn.Linear(1280, num_classes))

        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out")
            elif isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=0.01)
                nn.init.zeros_(module.bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.classifier(self.features(x).flatten(1))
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
    batch_size = 4
    height = 64
    width = 96
    num_classes = 100


VARIED = ("batch_size", "height", "width")
