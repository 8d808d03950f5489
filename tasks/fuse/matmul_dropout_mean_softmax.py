import torch
import torch.nn as nn


class Model(nn.Module):
    """A linear layer, dropout, then softmax over each row.

    The dropout is in training mode: it zeroes each element with probability dropout_p and divides
    the rest by 1 - dropout_p.

    Input x: (batch_size, in_features)
    Output: (batch_size, out_features)
    """

    def __init__(self, in_features: int, out_features: int, dropout_p: float) -> None:
        super().__init__()
        self.matmul = nn.Linear(in_features, out_features)
        self.dropout = nn.Dropout(dropout_p)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.matmul(x)
        x = self.dropout(x)
        return torch.softmax(x, dim=1)


batch_size = 128
in_features = 16384
out_features = 16384
dropout_p = 0.2


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_features)]


def get_init_inputs() -> list[object]:
    return [in_features, out_features, dropout_p]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 16
    in_features = 2048
    out_features = 2048


VARIED = ("batch_size",)
