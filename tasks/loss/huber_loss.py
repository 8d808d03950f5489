import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Smooth L1 (Huber) loss, averaged over all elements.

    With d = predictions - targets, an element's loss is d^2 / 2 where |d| < 1 and |d| - 1 / 2
    elsewhere.

    Input predictions: (batch_size, dim)
    Input targets: (batch_size, dim)
    Output: (), a single number
    """

    def forward(self, predictions: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return F.smooth_l1_loss(predictions, targets)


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
    batch_size = 8192


VARIED = ("batch_size", "dim")
