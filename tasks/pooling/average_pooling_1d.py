import torch
import torch.nn as nn


class Model(nn.Module):
    """1D average pooling: the mean of each window of kernel_size elements.

    Both ends are padded with zeros, which count towards the mean.

    Input x: (batch_size, channels, length)
    Output: (batch_size, channels, out_length), where
        out_length = (length + 2 * padding - kernel_size) // stride + 1
    """

    def __init__(self, kernel_size: int, stride: int = 1, padding: int = 0) -> None:
        super().__init__()
        self.avg_pool = nn.AvgPool1d(kernel_size, stride=stride, padding=padding)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.avg_pool(x)
        return out


batch_size = 64
channels = 128
length = 65536
kernel_size = 8
stride = 1
padding = 4


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, length)]


def get_init_inputs() -> list[object]:
    return [kernel_size, stride, padding]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    channels = 32
    length = 4096


class Medium:
    batch_size = 32


VARIED = ("batch_size", "channels", "length")
