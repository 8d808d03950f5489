import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, sigmoid, a second linear layer, then log-sum-exp of each row.

    Input x: (batch_size, input_size)
    Output: (batch_size,)
    """

    def __init__(self, input_size: int, hidden_size: int, output_size: int) -> None:
        super().__init__()
        self.linear1 = nn.Linear(input_size, hidden_size)
        self.linear2 = nn.Linear(hidden_size, output_size)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = torch.sigmoid(self.linear1(x))
        x = self.linear2(x)
        return torch.logsumexp(x, dim=1)


batch_size = 16384
input_size = 2048
hidden_size = 4096
output_size = 1024


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, input_size)]


def get_init_inputs() -> list[object]:
    return [input_size, hidden_size, output_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 1024
    input_size = 256
    hidden_size = 512
    output_size = 128


VARIED = ("batch_size",)
