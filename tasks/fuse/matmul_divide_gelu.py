import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """A linear layer, division by divisor, then exact GELU.

    Input x: (batch_size, input_size)
    Output: (batch_size, output_size)
    """

    def __init__(self, input_size: int, output_size: int, divisor: float) -> None:
        super().__init__()
        self.linear = nn.Linear(input_size, output_size)
        self.divisor = divisor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.linear(x)
        return F.gelu(x / self.divisor)


batch_size = 1024
input_size = 8192
output_size = 8192
divisor = 10.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, input_size)]


def get_init_inputs() -> list[object]:
    return [input_size, output_size, divisor]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    input_size = 1024
    output_size = 1024


VARIED = ("batch_size",)
