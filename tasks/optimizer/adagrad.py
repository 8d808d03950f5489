import torch
import torch.nn as nn


class Model(nn.Module):
    """One Adagrad step: param - lr * grad / (sqrt(accum + grad^2) + eps).

    No input is changed, and the new accumulator is not returned.

    Input param: (M, N)
    Input grad: (M, N)
    Input accum: (M, N), the sum of earlier squared gradients
    Output: (M, N), the new parameters
    """

    def __init__(self, lr: float = 0.01, eps: float = 1e-10) -> None:
        super().__init__()
        self.lr = lr
        self.eps = eps

    def forward(self, param: torch.Tensor, grad: torch.Tensor, accum: torch.Tensor) -> torch.Tensor:
        accum = accum + grad.pow(2)
        return param - self.lr * grad / (accum.sqrt() + self.eps)


M = 1024
N = 4096


def get_inputs() -> list[torch.Tensor]:
    param = torch.rand(M, N)
    grad = torch.rand(M, N)
    accum = torch.zeros(M, N)
    return [param, grad, accum]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    M = 512
    N = 2048


VARIED = ("M", "N")
