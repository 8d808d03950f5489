import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, then relu((x - subtract_value) * multiply_value).

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(
        self, in_features: int, out_features: int, subtract_value: float, multiply_value: float
    ) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)
        self.subtract_value = subtract_value
        self.multiply_value = multiply_value

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.linear(x)
        return torch.relu((x - self.subtract_value) * self.multiply_value)


batch_size = 1024
in_features = 8192
out_features = 8192
subtract_value = 2.0
multiply_value = 1.5


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, subtract_value, multiply_value]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    in_features = 1024
    out_features = 1024


VARIED = ("batch_size",)
