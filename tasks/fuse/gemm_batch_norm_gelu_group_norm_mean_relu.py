import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """A linear layer, batch norm, exact GELU, then ReLU.

    The batch norm is in training mode: it uses the mean and biased variance of this batch.

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.batch_norm = nn.BatchNorm1d(out_features)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.gemm(x)
        x = self.batch_norm(x)
        return torch.relu(F.gelu(x))


batch_size = 16384
in_features = 4096
out_features = 4096


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 1024
    in_features = 384
    out_features = 384


VARIED = ("batch_size",)
LEAST_BATCH = 2
