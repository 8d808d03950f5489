import math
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


def shifted_window_mask(side: int, window: int, shift: int) -> torch.Tensor:
    """-100 for two tokens that share a window only because the roll wrapped around, else 0."""
    position = torch.arange(side)
    band = (position >= side - window).long() + (position >= side - shift).long()
    regions = split_windows((3 * band[:, None] + band).view(1, side, side, 1), window)
    return torch.where(regions == regions.transpose(1, 2), 0.0, -100.0)


class WindowAttention(nn.Module):
    """Scaled cosine attention within each window, with a bias computed from relative positions."""

    relative_coords_table: torch.Tensor
    relative_position_index: torch.Tensor

    def __init__(
        self,
        dim: int,
        heads: int,
        window: int,
        pretrained_window: int,
        qkv_bias: bool,
        attn_drop: float,
        proj_drop: float,
    ) -> None:
        super().__init__()
        self.heads = heads
        self.logit_scale = nn.Parameter(torch.full((heads, 1, 1), 10.0).log())
        self.cpb_mlp = nn.Sequential(
            nn.Linear(2, 512), nn.ReLU(inplace=True), nn.Linear(512, heads, bias=False)
        )

        # Every (row, column) offset within a window, on a signed logarithmic scale.
        offsets = torch.arange(1 - window, window) / ((pretrained_window or window) - 1) * 8
        offsets = offsets.sign() * torch.log2(offsets.abs() + 1) / math.log2(8)
        table = torch.stack(torch.meshgrid(offsets, offsets, indexing="ij"), dim=-1)
        self.register_buffer("relative_coords_table", table.unsqueeze(0))

        # For each pair of tokens, the place of their offset in the flattened table.
        token = torch.arange(window * window)
        row, column = token // window, token % window
        row_offset = row[:, None] - row + window - 1
        column_offset = column[:, None] - column + window - 1
        index = row_offset * (2 * window - 1) + column_offset
        self.register_buffer("relative_position_index", index)

        self.qkv = nn.Linear(dim, 3 * dim, bias=False)
        self.q_bias = nn.Parameter(torch.zeros(dim)) if qkv_bias else None
        self.v_bias = nn.Parameter(torch.zeros(dim)) if qkv_bias else None
        self.attn_drop = nn.Dropout(attn_drop)
        self.proj = nn.Linear(dim, dim)
        self.proj_drop = nn.Dropout(proj_drop)
        self.softmax = nn.Softmax(dim=-1)

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        bias = None
        if self.q_bias is not None and self.v_bias is not None:
            bias = torch.cat((self.q_bias, torch.zeros_like(self.v_bias), self.v_bias))
        qkv = F.linear(x, self.qkv.weight, bias).unflatten(2, (3, self.heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        scores = F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).transpose(-2, -1)
        scores = scores * self.logit_scale.clamp(max=math.log(100.0)).exp()
        table = self.cpb_mlp(self.relative_coords_table).view(-1, self.heads)
        scores = scores + 16 * torch.sigmoid(table[self.relative_position_index].permute(2, 0, 1))
        if mask is not None:
            scores = (scores.unflatten(0, (-1, mask.shape[0])) + mask.unsqueeze(1)).flatten(0, 1)
        context = self.attn_drop(self.softmax(scores)) @ v
        out: torch.Tensor = self.proj_drop(self.proj(context.transpose(1, 2).flatten(2)))
        return out


class Block(nn.Module):
    """x + norm1(attn(x)), then x + norm2(mlp(x)). Windows are shifted by rolling the grid."""

    attn_mask: torch.Tensor | None

    def __init__(
        self,
        attn: WindowAttention,
        mlp: Mlp,
        dim: int,
        side: int,
        window: int,
        shift: int,
        norm_layer: Callable[[int], nn.Module],
    ) -> None:
        super().__init__()
        self.window = window
        self.shift = shift
        self.norm1 = norm_layer(dim)
        self.attn = attn
        self.norm2 = norm_layer(dim)
        self.mlp = mlp
        mask = shifted_window_mask(side, window, shift) if shift else None
        self.register_buffer("attn_mask", mask)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        grid = x.roll((-self.shift, -self.shift), dims=(1, 2)) if self.shift else x
        windows = self.attn(split_windows(grid, self.window), self.attn_mask)
        grid = join_windows(windows, self.window, x.shape[1])
        if self.shift:
            grid = grid.roll((self.shift, self.shift), dims=(1, 2))
        x = x + self.norm1(grid)
        out: torch.Tensor = x + self.norm2(self.mlp(x))
        return out


class PatchMerging(nn.Module):
    """Joins each 2x2 group of tokens into one token with twice the features."""

    def __init__(self, dim: int, norm_layer: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.reduction = nn.Linear(4 * dim, 2 * dim, bias=False)
        self.norm = norm_layer(2 * dim)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        corners = [x[:, 0::2, 0::2], x[:, 1::2, 0::2], x[:, 0::2, 1::2], x[:, 1::2, 1::2]]
        merged: torch.Tensor = self.norm(self.reduction(torch.cat(corners, dim=-1)))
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
    """Swin Transformer V2 image classifier: stages of cosine attention within windows.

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
        qkv_bias: bool = True,
        drop_rate: float = 0.0,
        attn_drop_rate: float = 0.0,
        drop_path_rate: float = 0.1,
        norm_layer: Callable[[int], nn.Module] = nn.LayerNorm,
        patch_norm: bool = True,
        use_checkpoint: bool = False,
        pretrained_window_sizes: list[int] = [0, 0, 0, 0],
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
                attn = WindowAttention(
                    dim,
                    heads,
                    window,
                    pretrained_window_sizes[i],
                    qkv_bias,
                    attn_drop_rate,
                    drop_rate,
                )
                mlp = Mlp(dim, int(dim * mlp_ratio), drop_rate)
                blocks.append(Block(attn, mlp, dim, side, window, shift, norm_layer))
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
    batch_size = 2
    img_size = 112
    model_args = (img_size, 4, in_chans, 100, 24, [2, 2, 2], [3, 6, 12])


VARIED = ("batch_size",)
