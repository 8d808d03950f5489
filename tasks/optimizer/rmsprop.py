import torch
import torch.nn as nn


class Model(nn.Module):
    """One RMSprop step: param - lr * grad / (sqrt(alpha * v + (1 - alpha) * grad^2) + eps).

    No input is changed, and the new running mean is not returned.

    Input param: (M, N)
    Input grad: (M, N)
    Input v: (M, N), the running mean of the squared gradient
    Output: (M, N), the new parameters
    """

    def __init__(self, lr: float = 0.001, alpha: float = 0.99, eps: float = 1e-08) -> None:
        super().__init__()
        self.lr = lr
        self.alpha = alpha
        self.eps = eps

    def forward(self, param: torch.Tensor, grad: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        v = self.alpha * v + (1 - self.alpha) * grad.pow(2)
        return param - self.lr * grad / (v.sqrt() + self.eps)


M = 2048
N = 2048


def get_inputs() -> list[torch.Tensor]:
    param = torch.rand(M, N)
    grad = torch.rand(M, N)
    v = torch.zeros(M, N)
    return [param, grad, v]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    M = 1024
    N = 1024


VARIED = ("M", "N")
