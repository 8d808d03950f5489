import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, normalization of each row, then (x + y) * y.

    Each row becomes (x - mean) / sqrt(var + eps), with its own mean and biased variance and no
    learned scale or shift.

    Input x: (batch_size, in_features)
    Input y: (batch_size, out_features)
    Output: (batch_size, out_features)
    """

    def __init__(
        self, in_features: int, out_features: int, eps: float = 1e-05, momentum: float = 0.1
    ) -> None:
        super().__init__()
        self.bmm = nn.Linear(in_features, out_features)
        self.instance_norm = nn.InstanceNorm2d(1, eps=eps, momentum=momentum)

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        x = self.bmm(x)
        # Each row is normalized as an image with one channel and a height of one.
        x = self.instance_norm(x[:, None, None, :]).flatten(1)
        out: torch.Tensor = (x + y) * y
        return out


batch_size = 1024
in_features = 8192
out_features = 8192


def get_inputs() -> list[torch.Tensor]:
    x = torch.rand(batch_size, in_features)
    y = torch.rand(batch_size, out_features)
    return [x, y]


def get_init_inputs() -> list[object]:
    return [in_features, out_features]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    in_features = 1024
    out_features = 1024


VARIED = ("batch_size",)
