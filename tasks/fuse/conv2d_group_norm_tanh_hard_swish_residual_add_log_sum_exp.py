import torch
import torch.nn as nn


class Model(nn.Module):
    """2D convolution with a normalized residual branch, then log-sum-exp over the channels.

    With y the convolution's output, the result is logsumexp(y + hardswish(tanh(group_norm(y)))).

    Input x: (batch_size, in_channels, height, width)
    Output: (batch_size, 1, out_height, out_width), where
        out_height = height - kernel_size + 1, and likewise for the width
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, groups: int, eps: float = 1e-05
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(groups, out_channels, eps=eps)
        self.tanh = nn.Tanh()
        self.hard_swish = nn.Hardswish()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        branch = self.hard_swish(self.tanh(self.group_norm(x)))
        return torch.logsumexp(x + branch, dim=1, keepdim=True)


batch_size = 128
in_channels = 8
out_channels = 64
height = 128
width = 128
kernel_size = 3
groups = 16


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, groups]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    out_channels = 32
    height = 96
    width = 96
    groups = 8


VARIED = ("batch_size", "height", "width")
