import torch
import torch.nn as nn


class Model(nn.Module):
    """SELU: scale * x where x > 0 and scale * alpha * (exp(x) - 1) elsewhere, for each element.

    Here scale = 1.0507009873554805 and alpha = 1.6732632423543772.

    Input x: (batch_size, dim)
    Output: (batch_size, dim)
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.selu(x)


batch_size = 4096
dim = 393216


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, dim)]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 384
    dim = 16384


class Medium:
    batch_size = 512


VARIED = ("batch_size", "dim")
