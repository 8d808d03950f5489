import torch
import torch.nn as nn


def make_stage(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size=3, padding=1),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(),
        nn.Conv2d(out_channels, out_channels, kernel_size=3, padding=1),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(),
        nn.MaxPool2d(kernel_size=2, stride=2),
    )


class Model(nn.Module):
    """RegNet-like classifier: plain convolutional stages, a global mean and a linear layer.

    A stage is two rounds of 3x3 convolution, batch norm and ReLU, then a 2x2 max pool.

    Input: (batch_size, input_channels, height, width). Output: (batch_size, output_classes).
    """

    def __init__(
        self, input_channels: int, stages: int, block_widths: list[int], output_classes: int
    ) -> None:
        super().__init__()
        widths = [input_channels, *block_widths]
        self.feature_extractor = nn.Sequential(
            *(make_stage(widths[i], widths[i + 1]) for i in range(stages))
        )
        self.fc = nn.Linear(widths[stages], output_classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.fc(self.feature_extractor(x).mean(dim=(2, 3)))
        return logits


batch_size = 8
input_channels = 3
height = 224
width = 224
stages = 3
block_widths = [64, 128, 256]
output_classes = 10


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, input_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [input_channels, stages, block_widths, output_classes]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 8
    height = 40
    width = 56
    block_widths = [16, 32, 64]


VARIED = ("batch_size", "height", "width")
