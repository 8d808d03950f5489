import torch
import torch.nn as nn


class Model(nn.Module):
    """Writes row i of src to row indices[i] of a copy of x, for each i.

    Where an index repeats, PyTorch does not define which write wins. x is left unchanged.

    Input x: (num_rows, dim)
    Input indices: (num_indices,), int64 in [0, num_rows)
    Input src: (num_indices, dim)
    Output: (num_rows, dim)
    """

    def forward(self, x: torch.Tensor, indices: torch.Tensor, src: torch.Tensor) -> torch.Tensor:
        return x.index_copy(0, indices, src)


num_rows = 8192
dim = 1024
num_indices = 2048


def get_inputs() -> list[torch.Tensor]:
    x = torch.zeros(num_rows, dim)
    indices = torch.randint(0, num_rows, (num_indices,))
    src = torch.rand(num_indices, dim)
    return [x, indices, src]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    num_rows = 6144
    dim = 768
    num_indices = 1536


VARIED = ("dim",)
