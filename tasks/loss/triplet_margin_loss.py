import torch
import torch.nn as nn


class Model(nn.Module):
    """Triplet margin loss, averaged over rows.

    A row's loss is max(d(anchor, positive) - d(anchor, negative) + margin, 0). The distance d(a, b)
    is the L2 norm of a - b + 1e-6 along a row.

    Input anchor: (batch_size, dim)
    Input positive: (batch_size, dim)
    Input negative: (batch_size, dim)
    Output: (), a single number
    """

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__()
        self.loss_fn = nn.TripletMarginLoss(margin=margin)

    def forward(
        self, anchor: torch.Tensor, positive: torch.Tensor, negative: torch.Tensor
    ) -> torch.Tensor:
        loss: torch.Tensor = self.loss_fn(anchor, positive, negative)
        return loss


batch_size = 32768
dim = 8192
margin = 1.0


def get_inputs() -> list[torch.Tensor]:
    anchor = torch.rand(batch_size, dim) * torch.rand(())
    positive = torch.rand(batch_size, dim)
    negative = torch.rand(batch_size, dim)
    return [anchor, positive, negative]


def get_init_inputs() -> list[object]:
    return [margin]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4096
    dim = 512


class Medium:
    batch_size = 16384


VARIED = ("batch_size", "dim")
