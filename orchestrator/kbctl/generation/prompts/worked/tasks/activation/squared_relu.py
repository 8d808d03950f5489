import torch
import torch.nn as nn


class Model(nn.Module):
    """max(x, 0) squared, for each element."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x).square()


rows = 32
columns = 4096


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(rows, columns)]


def get_init_inputs() -> list[object]:
    return []
