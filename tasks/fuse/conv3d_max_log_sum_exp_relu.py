import torch
import torch.nn as nn


class Model(nn.Module):
    """3D convolution, 2 x 2 x 2 max pooling, log-sum-exp over the channels, then ReLU.

    Input x: (batch_size, in_channels, depth, height, width)
    Output: (batch_size, 1, out_depth, out_height, out_width), where
        out_depth = ((depth + 2 * padding - kernel_size) // stride + 1) // 2,
        and likewise for the height and width
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, stride: int, padding: int
    ) -> None:
        super().__init__()
        self.conv = nn.Conv3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.max_pool = nn.MaxPool3d(kernel_size=2, stride=2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv(x)
        x = self.max_pool(x)
        x = torch.logsumexp(x, dim=1, keepdim=True)
        return torch.relu(x)


batch_size = 4
in_channels = 32
out_channels = 64
depth = 32
height = 128
width = 128
kernel_size = 3
stride = 1
padding = 1


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 2
    in_channels = 8
    out_channels = 16
    depth = 14
    height = 56
    width = 56


VARIED = ("batch_size", "depth", "height", "width")
