import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, then y * scaling_factor + y of its output y.

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(self, in_features: int, out_features: int, scaling_factor: float) -> None:
        super().__init__()
        self.matmul = nn.Linear(in_features, out_features)
        self.scaling_factor = scaling_factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.matmul(x)
        residual = x.clone()
        out: torch.Tensor = x * self.scaling_factor + residual
        return out


batch_size = 16384
in_features = 4096
out_features = 4096
scaling_factor = 0.5


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, scaling_factor]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 1024
    in_features = 384
    out_features = 384


VARIED = ("batch_size",)
