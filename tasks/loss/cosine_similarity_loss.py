import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """The mean over rows of 1 - cos(angle between a row of predictions and that row of targets).

    The cosine is the rows' dot product divided by their L2 norms, each taken as at least 1e-8.

    Input predictions: (batch_size, dim)
    Input targets: (batch_size, dim)
    Output: (), a single number
    """

    def forward(self, predictions: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        similarity = F.cosine_similarity(predictions, targets, dim=1)
        return torch.mean(1 - similarity)


batch_size = 128
dim = 4096


def get_inputs() -> list[torch.Tensor]:
    predictions = torch.rand(batch_size, dim)
    targets = torch.rand(batch_size, dim)
    return [predictions, targets]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "dim")
