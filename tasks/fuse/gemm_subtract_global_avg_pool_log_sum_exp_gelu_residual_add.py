import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Adds one number, computed from the row by a linear layer, to each row of the input.

    A learned vector is subtracted from the layer's output. The number is the exact GELU of the mean
    of that row, after a log-sum-exp over this single value.

    Input x: (batch_size, in_features)
    Output: (batch_size, in_features)
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features, bias=bias)
        self.subtract = nn.Parameter(torch.randn(out_features))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        residual = x.clone()
        x = self.gemm(x) - self.subtract
        x = x.mean(dim=1, keepdim=True)
        x = torch.logsumexp(x, dim=1, keepdim=True)
        return F.gelu(x) + residual


batch_size = 2048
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
