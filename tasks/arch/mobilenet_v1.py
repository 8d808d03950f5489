import torch
import torch.nn as nn


def conv_bn_relu(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    padding = kernel_size // 2
    return [
        nn.Conv2d(
            in_channels, out_channels, kernel_size, stride, padding, groups=groups, bias=False
        ),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    ]


class Model(nn.Module):
    """MobileNetV1: a strided 3x3 convolution, 13 separable blocks, a 7x7 average pool and fc.

    A block is a 3x3 depthwise and a 1x1 convolution. Batch norm and ReLU follow every convolution,
    and alpha scales the numbers of channels.

    Input: (batch_size, input_channels, height, width). Output: (batch_size, num_classes).
    """

    def __init__(
        self, num_classes: int = 1000, input_channels: int = 3, alpha: float = 1.0
    ) -> None:
        super().__init__()
        channels = int(32 * alpha)
        stem = conv_bn_relu(input_channels, channels, 3, stride=2)
        self.model = nn.Sequential(nn.Sequential(*stem))
        for base_channels, repeats in [(64, 1), (128, 2), (256, 2), (512, 6), (1024, 2)]:
            out_channels = int(base_channels * alpha)
            for i in range(repeats):
                stride = 2 if i == 0 and base_channels > 64 else 1
                depthwise = conv_bn_relu(channels, channels, 3, stride, groups=channels)
                pointwise = conv_bn_relu(channels, out_channels, 1)
                self.model.append(nn.Sequential(*depthwise, *pointwise))
                channels = out_channels
        self.model.append(nn.AvgPool2d(7))
        self.fc = nn.Linear(channels, num_classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.fc(self.model(x).flatten(1))
        return logits


batch_size = 10
height = 224
width = 224
num_classes = 1000
input_channels = 3
alpha = 1.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, input_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [num_classes, input_channels, alpha]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    num_classes = 100
    alpha = 0.25


VARIED = ("batch_size",)
