import torch
import torch.nn as nn


class Model(nn.Module):
    """Multi-head self-attention among an image's pixels: LayerNorm(attention(x) + x).

    Each pixel is a token whose features are its channels. There is no mask.

    Input and output: (batch_size, embed_dim, height, width).
    """

    def __init__(self, embed_dim: int, num_heads: int) -> None:
        super().__init__()
        self.attn = nn.MultiheadAttention(embed_dim, num_heads)
        self.norm = nn.LayerNorm(embed_dim)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = x.flatten(2).permute(2, 0, 1)  # (height * width, batch_size, embed_dim)
        attended, _ = self.attn(tokens, tokens, tokens)
        out: torch.Tensor = self.norm(attended + tokens)
        return out.permute(1, 2, 0).view(x.shape)


batch_size = 2
embed_dim = 128
num_heads = 4
height = 128
width = 128


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, embed_dim, height, width)]


def get_init_inputs() -> list[object]:
    return [embed_dim, num_heads]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    embed_dim = 48
    height = 20
    width = 32


class Medium:
    height = 64


VARIED = ("batch_size", "height", "width")
