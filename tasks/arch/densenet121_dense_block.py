import torch
import torch.nn as nn


class Model(nn.Module):
    """DenseNet block: each layer reads all the channels so far and appends growth_rate more.

    A layer is batch norm, ReLU and a 3x3 convolution. The dropout rate is zero.

    Input: (batch_size, num_input_features, height, width). Output: (batch_size, num_input_features
    + num_layers * growth_rate, height, width).
    """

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


batch_size = 10
num_layers = 6
num_input_features = 32
growth_rate = 32
height = 224
width = 224


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, num_input_features, height, width)]


def get_init_inputs() -> list[object]:
    return [num_layers, num_input_features, growth_rate]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    num_input_features = 20
    growth_rate = 16
    height = 24
    width = 32


VARIED = ("batch_size", "height", "width")
