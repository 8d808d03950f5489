import torch
import torch.nn as nn


class Model(nn.Module):
    """Clamps each column to its own range: out[i, j] = min(max(x[i, j], min_val[j]), max_val[j]).

    Input x: (batch_size, dim)
    Input min_val: (dim,)
    Input max_val: (dim,)
    Output: (batch_size, dim)
    """

    def forward(
        self, x: torch.Tensor, min_val: torch.Tensor, max_val: torch.Tensor
    ) -> torch.Tensor:
        return torch.clamp(x, min=min_val, max=max_val)


batch_size = 256
dim = 2048


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, dim) * 5
    min_val = torch.full((dim,), -2.0)
    max_val = torch.full((dim,), 2.0)
    return [x, min_val, max_val]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "dim")
