from collections.abc import Callable

import torch
import torch.nn as nn
import torch.nn.functional as F


def split_windows(x: torch.Tensor, size: int) -> torch.Tensor:
    """(batch, side, side, dim) -> (batch * windows, size * size, dim)."""
    batch, side, _, dim = x.shape
    x = x.reshape(batch, side // size, size, side // size, size, dim)
    return x.transpose(2, 3).reshape(-1, size * size, dim)


def join_windows(windows: torch.Tensor, size: int, side: int) -> torch.Tensor:
    """(batch * windows, size * size, dim) -> (batch, side, side, dim)."""
    dim = windows.shape[-1]
    x = windows.reshape(-1, side // size, side // size, size, size, dim)
    return x.transpose(2, 3).reshape(-1, side, side, dim)


class PatchEmbed(nn.Module):
    """Turns an image into a channels-last grid of tokens, one for each patch."""

    def __init__(self, patch_size: int, in_chans: int, dim: int, norm: nn.Module) -> None:
        super().__init__()
        self.proj = nn.Conv2d(in_chans, dim, kernel_size=patch_size, stride=patch_size)
        self.norm = norm

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens: torch.Tensor = self.norm(self.proj(x).permute(0, 2, 3, 1))
        return tokens


class Mlp(nn.Module):
    """Two linear layers around an exact GELU."""

    def __init__(self, dim: int, hidden_dim: int, drop: float) -> None:
        super().__init__()
        self.fc1 = nn.Linear(dim, hidden_dim)
        self.act = nn.GELU()
        self.fc2 = nn.Linear(hidden_dim, dim)
        self.drop = nn.Dropout(drop)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.drop(self.act(self.fc1(x)))
        out: torch.Tensor = self.drop(self.fc2(x))
        return out


class Block(nn.Module):
    """Pre-norm residual block: a linear map over each window's positions, then an MLP.

    Each head, a slice of the features, has its own map. Windows are shifted by padding the grid
    with zeros.
    """

    def __init__(
        self,
        dim: int,
        heads: int,
        window: int,
        shift: int,
        mlp_ratio: float,
        drop: float,
        norm_layer: Callable[[int], nn.Module],
    ) -> None:
        super().__init__()
        self.heads = heads
        self.window = window
        self.shift = shift
        positions = heads * window * window
        self.norm1 = norm_layer(dim)
        self.spatial_mlp = nn.Conv1d(positions, positions, kernel_size=1, groups=heads)
        self.norm2 = norm_layer(dim)
        self.mlp = Mlp(dim, int(dim * mlp_ratio), drop)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        before, after = self.window - self.shift, self.shift
        grid = self.norm1(x)
        if self.shift:
            grid = F.pad(grid, (0, 0, before, after, before, after))
        windows = split_windows(grid, self.window)
        by_head = windows.unflatten(2, (self.heads, -1)).transpose(1, 2)
        by_head = self.spatial_mlp(by_head.flatten(1, 2)).view(by_head.shape)
        grid = join_windows(by_head.transpose(1, 2).flatten(2), self.window, grid.shape[1])
        if self.shift:
            grid = grid[:, before:-after, before:-after]
        x = x + grid
        out: torch.Tensor = x + self.mlp(self.norm2(x))
        return out


class PatchMerging(nn.Module):
    """Joins each 2x2 group of tokens into one token with twice the features."""

    def __init__(self, dim: int, norm_layer: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.reduction = nn.Linear(4 * dim, 2 * dim, bias=False)
        self.norm = norm_layer(4 * dim)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        corners = [x[:, 0::2, 0::2], x[:, 1::2, 0::2], x[:, 0::2, 1::2], x[:, 1::2, 1::2]]
        merged: torch.Tensor = self.reduction(self.norm(torch.cat(corners, dim=-1)))
        return merged


class Stage(nn.Module):
    """Blocks at one resolution, then the step down to the next."""

    def __init__(self, blocks: list[Block], downsample: nn.Module) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*blocks)
        self.downsample = downsample

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.downsample(self.blocks(x))
        return out


class Model(nn.Module):
    """Swin MLP image classifier: a Swin Transformer with linear maps in place of attention.

    Every second block shifts its windows by half a window, unless one window covers the grid. Patch
    merging halves the grid between stages. The final tokens are normalised, averaged and
    classified. drop_path_rate and use_checkpoint have no effect.

    Input: (batch_size, in_chans, img_size, img_size). Output: (batch_size, num_classes).
    """

    def __init__(
        self,
        img_size: int = 224,
        patch_size: int = 4,
        in_chans: int = 3,
        num_classes: int = 1000,
        embed_dim: int = 96,
        depths: list[int] = [2, 2, 6, 2],
        num_heads: list[int] = [3, 6, 12, 24],
        window_size: int = 7,
        mlp_ratio: float = 4.0,
        drop_rate: float = 0.0,
        drop_path_rate: float = 0.1,
        norm_layer: Callable[[int], nn.Module] = nn.LayerNorm,
        patch_norm: bool = True,
        use_checkpoint: bool = False,
    ) -> None:
        super().__init__()
        embed_norm = norm_layer(embed_dim) if patch_norm else nn.Identity()
        self.patch_embed = PatchEmbed(patch_size, in_chans, embed_dim, embed_norm)
        self.pos_drop = nn.Dropout(drop_rate)
        self.layers = nn.Sequential()
        for i, (depth, heads) in enumerate(zip(depths, num_heads, strict=True)):
            dim = embed_dim * 2**i
            side = img_size // patch_size // 2**i
            window = min(window_size, side)
            blocks = []
            for j in range(depth):
                shift = window // 2 if j % 2 and side > window else 0
                blocks.append(Block(dim, heads, window, shift, mlp_ratio, drop_rate, norm_layer))
            is_last = i == len(depths) - 1
            downsample = nn.Identity() if is_last else PatchMerging(dim, norm_layer)
            self.layers.append(Stage(blocks, downsample))
        self.norm = norm_layer(dim)
        self.avgpool = nn.AdaptiveAvgPool1d(1)
        self.head = nn.Linear(dim, num_classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.layers(self.pos_drop(self.patch_embed(x)))
        tokens = self.norm(x).flatten(1, 2)
        logits: torch.Tensor = self.head(self.avgpool(tokens.transpose(1, 2)).flatten(1))
        return logits


batch_size = 10
in_chans = 3
img_size = 224
# The leading arguments of Model; the rest keep their defaults.
model_args = ()


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_chans, img_size, img_size)]


def get_init_inputs() -> list[object]:
    return list(model_args)


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4
    img_size = 112
    model_args = (img_size, 4, in_chans, 100, 24, [2, 2, 2], [3, 6, 12])


VARIED = ("batch_size",)
