import torch
import torch.nn as nn


class Model(nn.Module):
    """Divides a tensor by its Frobenius norm: x / sqrt(sum(x^2)), with one sum over all elements.

    Input x: (batch_size, num_features, height, width)
    Output: (batch_size, num_features, height, width)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        norm: torch.Tensor = torch.norm(x, p="fro")
        return x / norm


batch_size = 128
num_features = 64
height = 512
width = 512


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, num_features, height, width)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    num_features = 32
    height = 96
    width = 96


class Medium:
    batch_size = 16


VARIED = ("batch_size", "num_features", "height", "width")
