import torch
import torch.nn as nn


class Model(nn.Module):
    """Adds row i of values to row indices[i] of a copy of x, for each i.

    Indices may repeat, and then all their rows are added. x is left unchanged.

    Input x: (num_rows, dim)
    Input indices: (num_indices,), int64 in [0, num_rows)
    Input values: (num_indices, dim)
    Output: (num_rows, dim)
    """

    def forward(self, x: torch.Tensor, indices: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        return x.index_add(dim=0, index=indices, source=values)


num_rows = 1024
dim = 4096
num_indices = 8192


def get_inputs() -> list[torch.Tensor]:
    x = torch.zeros(num_rows, dim)
    indices = torch.randint(0, num_rows, (num_indices,))
    values = torch.rand(num_indices, dim)
    return [x, indices, values]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    num_rows = 512
    dim = 1536
    num_indices = 4096


VARIED = ("num_rows", "num_indices", "dim")
