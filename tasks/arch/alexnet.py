import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """AlexNet: five convolutions with three max pools, then three linear layers.

    A ReLU follows every convolution and linear layer but the last.

    Input: (batch_size, 3, height, width). Output: (batch_size, num_classes).
    """

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 96, kernel_size=11, stride=4, padding=2)
        self.conv2 = nn.Conv2d(96, 256, kernel_size=5, padding=2)
        self.conv3 = nn.Conv2d(256, 384, kernel_size=3, padding=1)
        self.conv4 = nn.Conv2d(384, 384, kernel_size=3, padding=1)
        self.conv5 = nn.Conv2d(384, 256, kernel_size=3, padding=1)
        self.fc1 = nn.Linear(256 * 6 * 6, 4096)
        self.fc2 = nn.Linear(4096, 4096)
        self.fc3 = nn.Linear(4096, num_classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = F.max_pool2d(self.conv1(x).relu_(), kernel_size=3, stride=2)
        x = F.max_pool2d(self.conv2(x).relu_(), kernel_size=3, stride=2)
        x = self.conv3(x).relu_()
        x = self.conv4(x).relu_()
        x = F.max_pool2d(self.conv5(x).relu_(), kernel_size=3, stride=2)
        x = self.fc1(x.flatten(1)).relu_()
        x = self.fc2(x).relu_()
        logits: torch.Tensor = self.fc3(x)
        return logits


batch_size = 1024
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
