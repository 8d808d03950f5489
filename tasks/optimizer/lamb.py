import torch
import torch.nn as nn


class Model(nn.Module):
    """One LAMB step from given moments: param - lr * trust_ratio * update.

    Here update = m / (sqrt(v) + eps) and trust_ratio = norm(param) / (norm(update) + eps), with L2
    norms over all elements. No input is changed.

    Input param: (M, N)
    Input m: (M, N), the first moment
    Input v: (M, N), the second moment
    Output: (M, N), the new parameters
    """

    def __init__(self, lr: float = 0.001, eps: float = 1e-06) -> None:
        super().__init__()
        self.lr = lr
        self.eps = eps

    def forward(self, param: torch.Tensor, m: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        update = m / (v.sqrt() + self.eps)
        trust_ratio: torch.Tensor = param.norm(p=2) / (update.norm(p=2) + self.eps)
        return param - self.lr * trust_ratio * update


M = 512
N = 4096


def get_inputs() -> list[torch.Tensor]:
    param = torch.rand(M, N)
    m = torch.rand(M, N)
    v = torch.rand(M, N) + 0.001
    return [param, m, v]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    M = 384


VARIED = ("M", "N")
