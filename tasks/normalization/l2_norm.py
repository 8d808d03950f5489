import torch
import torch.nn as nn


class Model(nn.Module):
    """Divides each row by its L2 norm: x / sqrt(sum(x^2)), with no epsilon.

    Input x: (batch_size, dim)
    Output: (batch_size, dim)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        norm: torch.Tensor = torch.norm(x, p=2, dim=1, keepdim=True)
        return x / norm


batch_size = 32768
dim = 65535


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, dim)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 1536
    dim = 4095


class Medium:
    batch_size = 4096


VARIED = ("batch_size", "dim")
