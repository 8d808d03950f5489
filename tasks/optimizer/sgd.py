import torch
import torch.nn as nn


class Model(nn.Module):
    """One step of SGD with momentum: param - lr * (momentum * velocity + grad).

    No input is changed, and the new velocity is not returned.

    Input param: (M, N)
    Input grad: (M, N)
    Input velocity: (M, N)
    Output: (M, N), the new parameters
    """

    def __init__(self, momentum: float = 0.9, lr: float = 0.01) -> None:
        super().__init__()
        self.momentum = momentum
        self.lr = lr

    def forward(
        self, param: torch.Tensor, grad: torch.Tensor, velocity: torch.Tensor
    ) -> torch.Tensor:
        velocity = self.momentum * velocity + grad
        return param - self.lr * velocity


M = 1024
N = 4096


def get_inputs() -> list[torch.Tensor]:
    param = torch.rand(M, N)
    grad = torch.rand(M, N)
    velocity = torch.zeros(M, N)
    return [param, grad, velocity]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    M = 768


VARIED = ("M", "N")
