import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, swish (x * sigmoid(x)), then multiplication by scaling_factor.

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(self, in_features: int, out_features: int, scaling_factor: float) -> None:
        super().__init__()
        self.matmul = nn.Linear(in_features, out_features)
        self.scaling_factor = scaling_factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.matmul(x)
        out: torch.Tensor = x * torch.sigmoid(x) * self.scaling_factor
        return out


batch_size = 128
in_features = 32768
out_features = 32768
scaling_factor = 2.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, scaling_factor]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    in_features = 2048
    out_features = 2048


class Medium:
    out_features = 16384


VARIED = ("batch_size",)
