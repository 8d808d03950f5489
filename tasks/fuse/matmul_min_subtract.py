import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, then min(x, constant) - constant, where the constant is a learned number.

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(self, in_features: int, out_features: int, constant: float) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)
        self.constant = nn.Parameter(torch.tensor(constant))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.linear(x)
        return torch.minimum(x, self.constant) - self.constant


batch_size = 128
in_features = 16384
out_features = 16384
constant = 2.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, constant]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    in_features = 2048
    out_features = 2048


VARIED = ("batch_size",)
