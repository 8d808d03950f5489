import torch
import torch.nn as nn


class Model(nn.Module):
    """One Adam step: param - lr * m_hat / (sqrt(v_hat) + eps).

    m_hat and v_hat are the moments after they take in grad and are corrected for bias at the given
    step. No input is changed, and the new moments are not returned.

    Input param: (M, N)
    Input grad: (M, N)
    Input m: (M, N), the running mean of the gradient
    Input v: (M, N), the running mean of its square
    Output: (M, N), the new parameters
    """

    def __init__(
        self,
        beta1: float = 0.9,
        beta2: float = 0.999,
        lr: float = 0.001,
        eps: float = 1e-08,
        step: int = 1,
    ) -> None:
        super().__init__()
        self.beta1 = beta1
        self.beta2 = beta2
        self.lr = lr
        self.eps = eps
        self.step = step

    def forward(
        self, param: torch.Tensor, grad: torch.Tensor, m: torch.Tensor, v: torch.Tensor
    ) -> torch.Tensor:
        m = self.beta1 * m + (1 - self.beta1) * grad
        v = self.beta2 * v + (1 - self.beta2) * grad.pow(2)
        m_hat = m / (1 - self.beta1**self.step)
        v_hat = v / (1 - self.beta2**self.step)
        return param - self.lr * m_hat / (v_hat.sqrt() + self.eps)


M = 512
N = 2048


def get_inputs() -> list[torch.Tensor]:
    param = torch.rand(M, N)
    grad = torch.rand(M, N)
    m = torch.zeros(M, N)
    v = torch.zeros(M, N)
    return [param, grad, m, v]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("M", "N")
