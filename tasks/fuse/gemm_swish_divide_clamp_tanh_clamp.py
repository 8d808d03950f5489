import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, swish (x * sigmoid(x)), halving, then tanh between two clamps to [-1, 1].

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features, bias=bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.gemm(x)
        x = x * torch.sigmoid(x)
        x = torch.clamp(x / 2.0, min=-1.0, max=1.0)
        return torch.clamp(torch.tanh(x), min=-1.0, max=1.0)


batch_size = 1024
in_features = 8192
out_features = 8192


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    in_features = 1024
    out_features = 1024


VARIED = ("batch_size",)
