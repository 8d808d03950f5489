import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, group norm, leaky ReLU, then the result added to itself.

    Input x: (batch_size, input_size)
    Output: (batch_size, hidden_size)
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_groups: int,
        eps: float = 1e-05,
        negative_slope: float = 0.01,
    ) -> None:
        super().__init__()
        self.fc = nn.Linear(input_size, hidden_size)
        self.gn = nn.GroupNorm(num_groups, hidden_size, eps=eps)
        self.leaky_relu = nn.LeakyReLU(negative_slope)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.fc(x)
        x = self.gn(x)
        x = self.leaky_relu(x)
        out: torch.Tensor = x + x
        return out


batch_size = 1024
input_size = 8192
hidden_size = 8192
num_groups = 512


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, input_size)]


def get_init_inputs() -> list[object]:
    return [input_size, hidden_size, num_groups]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    input_size = 1024
    hidden_size = 1024
    num_groups = 64


VARIED = ("batch_size",)
