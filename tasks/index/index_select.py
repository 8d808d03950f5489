import torch
import torch.nn as nn


class Model(nn.Module):
    """Selects the same columns from each row: out[i, j] = x[i, indices[j]].

    Input x: (batch_size, dim)
    Input indices: (num_indices,), int64 in [0, dim)
    Output: (batch_size, num_indices)
    """

    def forward(self, x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        return torch.index_select(x, dim=1, index=indices)


batch_size = 256
dim = 8192
num_indices = 2048


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, dim)
    indices = torch.randint(0, dim, (num_indices,))
    return [x, indices]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "num_indices", "dim")
