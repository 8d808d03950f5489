import torch
import torch.nn as nn


class Model(nn.Module):
    """1D max pooling: the largest value in each window of kernel_size elements.

    Padding counts as negative infinity. return_indices is false, so only the values are returned.

    Input x: (batch_size, channels, length)
    Output: (batch_size, channels, out_length), where
        out_length = (length + 2 * padding - kernel_size) // stride + 1
    """

    def __init__(
        self,
        kernel_size: int,
        stride: int | None = None,
        padding: int = 0,
        return_indices: bool = False,
    ) -> None:
        super().__init__()
        self.maxpool = nn.MaxPool1d(
            kernel_size, stride=stride, padding=padding, return_indices=return_indices
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.maxpool(x)
        return out


batch_size = 64
channels = 192
length = 2048
kernel_size = 8
stride = 1
padding = 4
return_indices = False


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, length)]


def get_init_inputs() -> list[object]:
    return [kernel_size, stride, padding, return_indices]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 24
    channels = 64


VARIED = ("batch_size", "channels", "length")
