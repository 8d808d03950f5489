from itertools import pairwise

import torch
import torch.nn as nn


class Model(nn.Module):
    """Shallow, wide multilayer perceptron: linear layers with a ReLU after each but the last.

    Input: (batch_size, input_size). Output: (batch_size, output_size).
    """

    def __init__(self, input_size: int, hidden_layer_sizes: list[int], output_size: int) -> None:
        super().__init__()
        sizes = [input_size, *hidden_layer_sizes]
        layers: list[nn.Module] = []
        for in_features, out_features in pairwise(sizes):
            layers += [nn.Linear(in_features, out_features), nn.ReLU()]
        self.network = nn.Sequential(*layers, nn.Linear(sizes[-1], output_size))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.network(x)
        return out


batch_size = 128
input_size = 16384
hidden_layer_sizes = [32768, 32768]
output_size = 16384


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, input_size)]


def get_init_inputs() -> list[object]:
    return [input_size, hidden_layer_sizes, output_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 32
    input_size = 768
    hidden_layer_sizes = [1792, 1536]
    output_size = 640


class Medium:
    hidden_layer_sizes = [16384, 16384]


VARIED = ("batch_size",)
