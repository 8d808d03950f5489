import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, a learned scale for each feature, then batch norm.

    The batch norm is in training mode: it uses the mean and biased variance of this batch.

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        scale_shape: tuple[int, ...],
        eps: float = 1e-05,
        momentum: float = 0.1,
    ) -> None:
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.scale = nn.Parameter(torch.rand(scale_shape))
        self.bn = nn.BatchNorm1d(out_features, eps=eps, momentum=momentum)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.gemm(x)
        out: torch.Tensor = self.bn(x * self.scale)
        return out


batch_size = 128
in_features = 1024
out_features = 512
scale_shape = (out_features,)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, scale_shape]


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size",)
LEAST_BATCH = 2
