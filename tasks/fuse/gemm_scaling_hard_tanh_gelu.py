import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, scaling, a clamp to [hardtanh_min, hardtanh_max], then exact GELU.

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        scaling_factor: float,
        hardtanh_min: float,
        hardtanh_max: float,
    ) -> None:
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.hardtanh = nn.Hardtanh(hardtanh_min, hardtanh_max)
        self.gelu = nn.GELU()
        self.scaling_factor = scaling_factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.gemm(x)
        x = self.hardtanh(x * self.scaling_factor)
        out: torch.Tensor = self.gelu(x)
        return out


batch_size = 2048
in_features = 8192
out_features = 8192
scaling_factor = 0.5
hardtanh_min = -2
hardtanh_max = 2


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, scaling_factor, hardtanh_min, hardtanh_max]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    in_features = 1024
    out_features = 1024


VARIED = ("batch_size",)
