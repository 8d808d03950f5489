import torch
import torch.nn as nn


class Model(nn.Module):
    """1D convolution.

    There is no bias unless `bias` is true.

    Input x: (batch_size, in_channels, length)
    Output: (batch_size, out_channels, out_length), where
        out_length = (length + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv1d = nn.Conv1d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            bias=bias,
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.conv1d(x)
        return out


batch_size = 32
in_channels = 64
out_channels = 128
length = 131072
kernel_size = 3


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, length)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    in_channels = 16
    out_channels = 32
    length = 32768


class Medium:
    batch_size = 16


VARIED = ("batch_size", "length")
