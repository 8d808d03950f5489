import torch
import torch.nn as nn


class Model(nn.Module):
    """DenseNet transition: batch norm, ReLU, a 1x1 convolution and a 2x2 average pool.

    Input: (batch_size, num_input_features, height, width). Output:
    (batch_size, num_output_features, height // 2, width // 2).
    """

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


batch_size = 128
num_input_features = 32
num_output_features = 64
height = 256
width = 256


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, num_input_features, height, width)]


def get_init_inputs() -> list[object]:
    return [num_input_features, num_output_features]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 12
    height = 40
    width = 56


class Medium:
    batch_size = 64


VARIED = ("batch_size", "height", "width")
