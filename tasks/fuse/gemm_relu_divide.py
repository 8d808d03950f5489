import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, ReLU, then division by divisor.

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(self, in_features: int, out_features: int, divisor: float) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)
        self.divisor = divisor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.linear(x)
        return torch.relu(x) / self.divisor


batch_size = 1024
in_features = 8192
out_features = 8192
divisor = 2.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, divisor]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    in_features = 1024
    out_features = 1024


VARIED = ("batch_size",)
