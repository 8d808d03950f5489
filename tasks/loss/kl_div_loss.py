import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """The Kullback-Leibler divergence KL(targets || predictions), averaged over rows.

    That is sum(targets * (log(targets) - log(predictions))) / batch_size, where a target of zero
    contributes zero.

    Input predictions: (batch_size, dim), probabilities, each row summing to 1
    Input targets: (batch_size, dim), probabilities, each row summing to 1
    Output: (), a single number
    """

    def forward(self, predictions: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return F.kl_div(torch.log(predictions), targets, reduction="batchmean")


batch_size = 16384
dim = 16384


def get_inputs() -> list[torch.Tensor]:
    predictions = torch.softmax(torch.rand(batch_size, dim) * torch.rand(()), dim=-1)
    targets = torch.softmax(torch.rand(batch_size, dim), dim=-1)
    return [predictions, targets]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 1024
    dim = 1024


class Medium:
    batch_size = 8192


VARIED = ("batch_size", "dim")
