import torch
import torch.nn as nn


class Model(nn.Module):
    """VGG-19: 16 3x3 convolutions in five stages, then three linear layers.

    A ReLU follows every convolution and linear layer but the last, and a 2x2 max pool ends each
    stage. The dropout rate is zero.

    Input: (batch_size, 3, height, width). Output: (batch_size, num_classes).
    """

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.features = nn.Sequential()
        in_channels = 3
        for channels, depth in [(64, 2), (128, 2), (256, 4), (512, 4), (512, 4)]:
            for _ in range(depth):
                self.features.append(nn.Conv2d(in_channels, channels, kernel_size=3, padding=1))
                self.features.append(nn.ReLU(inplace=True))
                in_channels = channels
            self.features.append(nn.MaxPool2d(kernel_size=2, stride=2))
        self.classifier = nn.Sequential(
            nn.Linear(512 * 7 * 7, 4096),
            nn.ReLU(inplace=True),
            nn.Dropout(0.0),
            nn.Linear(4096, 4096),
            nn.ReLU(inplace=True),
            nn.Dropout(0.0),
            nn.Linear(4096, num_classes),
        )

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
    batch_size = 2
    num_classes = 100


VARIED = ("batch_size",)
