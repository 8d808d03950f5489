import torch
import torch.nn as nn


class Model(nn.Module):
    """Centres each row, divides it by its mean absolute deviation, and scales it."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(features))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        centred = x - x.mean(dim=1, keepdim=True)
        deviation = centred.abs().mean(dim=1, keepdim=True)
        return centred / (deviation + 1e-5) * self.weight


rows = 32
columns = 4096


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(rows, columns)]


def get_init_inputs() -> list[object]:
    return [columns]
