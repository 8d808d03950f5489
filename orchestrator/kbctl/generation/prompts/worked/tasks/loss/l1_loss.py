import torch
import torch.nn as nn


class Model(nn.Module):
    """The mean absolute difference between predictions and targets."""

    def forward(self, predictions: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return (predictions - targets).abs().mean()


rows = 32
columns = 4096


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(rows, columns), torch.rand(rows, columns)]


def get_init_inputs() -> list[object]:
    return []
