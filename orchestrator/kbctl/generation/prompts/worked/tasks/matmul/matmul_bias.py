import torch
import torch.nn as nn


class Model(nn.Module):
    """A matrix product, with a bias added to each row."""

    def forward(self, a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return a @ b + bias


m = 256
k = 256
n = 128


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(m, k), torch.rand(k, n), torch.rand(n)]


def get_init_inputs() -> list[object]:
    return []
