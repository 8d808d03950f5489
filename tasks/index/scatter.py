import torch
import torch.nn as nn


class Model(nn.Module):
    """Writes updates into each row of a copy of x: out[i, idx[i, j]] = updates[i, j].

    Where an index repeats within a row, PyTorch does not define which write wins. x is left
    unchanged.

    Input x: (batch_size, dim)
    Input idx: (batch_size, num_indices), int64 in [0, dim)
    Input updates: (batch_size, num_indices)
    Output: (batch_size, dim)
    """

    def forward(self, x: torch.Tensor, idx: torch.Tensor, updates: torch.Tensor) -> torch.Tensor:
        return x.scatter(dim=1, index=idx, src=updates)


batch_size = 64
dim = 8192
num_indices = 4096


def get_inputs() -> list[torch.Tensor]:
    x = torch.zeros(batch_size, dim)
    idx = torch.randint(0, dim, (batch_size, num_indices))
    updates = torch.rand(batch_size, num_indices)
    return [x, idx, updates]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size",)
