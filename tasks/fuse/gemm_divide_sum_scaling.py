import torch
import torch.nn as nn


class Model(nn.Module):
    """x @ weight.T with a learned weight, halved, summed over each row, then times scaling_factor.

    Input x: (batch_size, input_size)
    Output: (batch_size, 1)
    """

    def __init__(self, input_size: int, hidden_size: int, scaling_factor: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(hidden_size, input_size))
        self.scaling_factor = scaling_factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = torch.matmul(x, self.weight.T) / 2
        return torch.sum(x, dim=1, keepdim=True) * self.scaling_factor


batch_size = 1024
input_size = 8192
hidden_size = 8192
scaling_factor = 1.5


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
