import torch
import torch.nn as nn


class Model(nn.Module):
    """The sum of two tensors of one shape."""

    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a + b


rows = 32
columns = 4096


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(rows, columns), torch.rand(rows, columns)]


def get_init_inputs() -> list[object]:
    return []
