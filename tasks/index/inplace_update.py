import torch
import torch.nn as nn


class Model(nn.Module):
    """Writes row i of value to row idx[i] of x, for each i, in place, and returns x.

    Where an index repeats, PyTorch does not define which write wins.

    Input x: (num_rows, dim)
    Input idx: (num_indices,), int64 in [0, num_rows)
    Input value: (num_indices, dim)
    Output: (num_rows, dim), the updated x itself
    """

    def forward(self, x: torch.Tensor, idx: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        x[idx] = value
        return x


num_rows = 10000
dim = 1024
num_indices = 2048


def get_inputs() -> list[torch.Tensor]:
    x = torch.zeros(num_rows, dim)
    idx = torch.randint(0, num_rows, (num_indices,))
    value = torch.rand(num_indices, dim)
    return [x, idx, value]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    num_rows = 4000


VARIED = ("dim",)
