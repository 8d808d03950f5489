import torch
import torch.nn as nn


class Model(nn.Module):
    """1D convolution with a stride and a dilated kernel, and no padding.

    There is no bias unless `bias` is true.

    Input x: (batch_size, in_channels, length)
    Output: (batch_size, out_channels, out_length), where
        out_length = (length - dilation * (kernel_size - 1) - 1) // stride + 1
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        dilation: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv1d = nn.Conv1d(
            in_channels, out_channels, kernel_size, stride=stride, dilation=dilation, bias=bias
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.conv1d(x)
        return out


batch_size = 64
in_channels = 64
out_channels = 128
length = 524280
kernel_size = 3
stride = 3
dilation = 4


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, length)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, dilation]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    in_channels = 16
    out_channels = 32
    length = 65528


class Medium:
    batch_size = 8


VARIED = ("batch_size", "length")
