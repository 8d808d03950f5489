import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, sigmoid, then the sum of each row.

    Input x: (batch_size, input_size)
    Output: (batch_size, 1)
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(input_size, hidden_size)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.linear(x)
        return torch.sigmoid(x).sum(dim=1, keepdim=True)


batch_size = 128
input_size = 32768
hidden_size = 32768


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, input_size)]


def get_init_inputs() -> list[object]:
    return [input_size, hidden_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    input_size = 2048
    hidden_size = 2048


class Medium:
    hidden_size = 16384


VARIED = ("batch_size",)
