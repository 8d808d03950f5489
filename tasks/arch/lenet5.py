import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """LeNet-5: two rounds of 5x5 convolution, ReLU and 2x2 max pool, then three linear layers.

    A ReLU follows the first two linear layers.

    Input: (batch_size, 1, height, width). Output: (batch_size, num_classes).
    """

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 6, kernel_size=5)
        self.conv2 = nn.Conv2d(6, 16, kernel_size=5)
        self.fc1 = nn.Linear(16 * 5 * 5, 120)
        self.fc2 = nn.Linear(120, 84)
        self.fc3 = nn.Linear(84, num_classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = F.max_pool2d(F.relu(self.conv1(x)), kernel_size=2)
        x = F.max_pool2d(F.relu(self.conv2(x)), kernel_size=2)
        x = F.relu(self.fc1(x.flatten(1)))
        x = F.relu(self.fc2(x))
        logits: torch.Tensor = self.fc3(x)
        return logits


batch_size = 4096
height = 32
width = 32
num_classes = 20


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, 1, height, width)]


def get_init_inputs() -> list[object]:
    return [num_classes]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 192


VARIED = ("batch_size",)
