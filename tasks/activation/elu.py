import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """ELU: x where x > 0 and alpha * (exp(x) - 1) elsewhere, for each element.

    Input x: (batch_size, dim)
    Output: (batch_size, dim)
    """

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.elu(x, alpha=self.alpha)


batch_size = 4096
dim = 393216
alpha = 1.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, dim)]


def get_init_inputs() -> list[object]:
    return [alpha]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    dim = 16384


class Medium:
    batch_size = 512


VARIED = ("batch_size", "dim")
