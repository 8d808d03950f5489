import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, then sigmoid(y) * scaling_factor + y of its output y.

    Input x: (batch_size, input_size)
    Output: (batch_size, hidden_size)
    """

    def __init__(self, input_size: int, hidden_size: int, scaling_factor: float) -> None:
        super().__init__()
        self.gemm = nn.Linear(input_size, hidden_size)
        self.scaling_factor = scaling_factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.gemm(x)
        out: torch.Tensor = torch.sigmoid(x) * self.scaling_factor + x
        return out


batch_size = 1024
input_size = 8192
hidden_size = 8192
scaling_factor = 2.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, input_size)]


def get_init_inputs() -> list[object]:
    return [input_size, hidden_size, scaling_factor]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    input_size = 1024
    hidden_size = 1024


VARIED = ("batch_size",)
