import torch
import torch.nn as nn


class Model(nn.Module):
    """The sum of the squares of each row."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.square().sum(dim=1)


rows = 32
columns = 4096


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(rows, columns)]


def get_init_inputs() -> list[object]:
    return []
