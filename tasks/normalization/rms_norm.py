import torch
import torch.nn as nn


class Model(nn.Module):
    """RMS norm over channels, with no learned scale: x / sqrt(mean(x^2) + eps).

    The mean is taken along axis 1, separately for each sample and position. The constructor's
    num_features argument has no effect.

    Input x: (batch_size, num_features, height, width)
    Output: (batch_size, num_features, height, width)
    """

    def __init__(self, num_features: int, eps: float = 1e-05) -> None:
        super().__init__()
        self.eps = eps

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rms = torch.sqrt(torch.mean(x**2, dim=1, keepdim=True) + self.eps)
        return x / rms


batch_size = 128
num_features = 64
height = 512
width = 512


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, num_features, height, width)]


def get_init_inputs() -> list[object]:
    return [num_features]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    num_features = 32
    height = 96
    width = 96


class Medium:
    batch_size = 16


VARIED = ("batch_size", "height", "width")
