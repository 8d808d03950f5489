import torch
import torch.nn as nn


class Model(nn.Module):
    """Layer norm: (x - mean) / sqrt(var + 1e-5) * weight + bias.

    The mean and biased variance are taken over the trailing axes given by normalized_shape, here
    all but the batch. The learned weight and bias have that shape too.

    Input x: (batch_size, num_features, height, width)
    Output: (batch_size, num_features, height, width)
    """

    def __init__(self, normalized_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.ln = nn.LayerNorm(list(normalized_shape))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.ln(x)
        return out


batch_size = 64
num_features = 64
height = 256
width = 256
normalized_shape = (num_features, height, width)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, num_features, height, width)]


def get_init_inputs() -> list[object]:
    return [normalized_shape]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    num_features = 32
    height = 96
    width = 96


VARIED = ("batch_size",)
