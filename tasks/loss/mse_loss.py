import torch
import torch.nn as nn


class Model(nn.Module):
    """Mean squared error: the mean of (predictions - targets)^2 over all elements.

    Input predictions: (batch_size, dim)
    Input targets: (batch_size, dim)
    Output: (), a single number
    """

    def forward(self, predictions: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.mean((predictions - targets) ** 2)


batch_size = 32768
dim = 32768


def get_inputs() -> list[torch.Tensor]:
    predictions = torch.rand(batch_size, dim) * torch.rand(())
    targets = torch.rand(batch_size, dim)
    return [predictions, targets]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2048
    dim = 2048


class Medium:
    batch_size = 4096


VARIED = ("batch_size", "dim")
