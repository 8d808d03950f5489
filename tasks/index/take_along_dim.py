import torch
import torch.nn as nn


class Model(nn.Module):
    """Takes elements from each row: out[i, j] = x[i, idx[i, j]].

    Input x: (batch_size, dim)
    Input idx: (batch_size, num_indices), int64 in [0, dim)
    Output: (batch_size, num_indices)
    """

    def forward(self, x: torch.Tensor, idx: torch.Tensor) -> torch.Tensor:
        return torch.take_along_dim(x, idx, dim=1)


batch_size = 128
dim = 8192
num_indices = 4096


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, dim)
    idx = torch.randint(0, dim, (batch_size, num_indices))
    return [x, idx]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "dim", "num_indices")
