import torch
import torch.nn as nn


class Model(nn.Module):
    """Hinge loss: the mean over all i and j of max(1 - predictions[i, j] * targets[j], 0).

    The targets are broadcast along the last axis, so each one applies to a column.

    Input predictions: (batch_size, batch_size)
    Input targets: (batch_size,), each -1.0 or 1.0
    Output: (), a single number
    """

    def forward(self, predictions: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.mean(torch.clamp(1 - predictions * targets, min=0))


batch_size = 32768


def get_inputs() -> list[torch.Tensor]:
    predictions = torch.rand(batch_size, batch_size)
    targets = torch.randint(0, 2, (batch_size,)).float() * 2 - 1
    return [predictions, targets]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2048


class Medium:
    batch_size = 16384


VARIED = ("batch_size",)
