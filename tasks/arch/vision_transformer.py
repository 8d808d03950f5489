import torch
import torch.nn as nn


class Model(nn.Module):
    """Vision Transformer: patch embedding, a post-norm ReLU encoder and an MLP on the class token.

    Two things differ from the usual ViT. The patches keep their (channel, row, column) order, so a
    token is `channels` consecutive single-channel patches. And the encoder is not batch_first: it
    attends along the batch axis, separately for each token position.

    Input: img (batch_size, channels, image_size, image_size). Output: (batch_size, num_classes).
    """

    def __init__(
        self,
        image_size: int,
        patch_size: int,
        num_classes: int,
        dim: int,
        depth: int,
        heads: int,
        mlp_dim: int,
        channels: int = 3,
        dropout: float = 0.1,
        emb_dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.patch_size = patch_size
        num_patches = (image_size // patch_size) ** 2
        self.pos_embedding = nn.Parameter(torch.randn(1, num_patches + 1, dim))
        self.patch_to_embedding = nn.Linear(channels * patch_size**2, dim)
        self.cls_token = nn.Parameter(torch.randn(1, 1, dim))
        self.dropout = nn.Dropout(emb_dropout)
        layer = nn.TransformerEncoderLayer(dim, heads, dim_feedforward=mlp_dim, dropout=dropout)
        self.transformer = nn.TransformerEncoder(layer, depth, enable_nested_tensor=False)
        self.mlp_head = nn.Sequential(
            nn.Linear(dim, mlp_dim), nn.GELU(), nn.Dropout(dropout), nn.Linear(mlp_dim, num_classes)
        )

    def forward(self, img: torch.Tensor) -> torch.Tensor:
        batch, channels = img.shape[:2]
        size = self.patch_size
        patches = img.unfold(2, size, size).unfold(3, size, size)
        tokens = self.patch_to_embedding(patches.reshape(batch, -1, channels * size * size))
        tokens = torch.cat((self.cls_token.expand(batch, -1, -1), tokens), dim=1)
        tokens = self.transformer(self.dropout(tokens + self.pos_embedding))
        logits: torch.Tensor = self.mlp_head(tokens[:, 0])
        return logits


batch_size = 2
image_size = 224
patch_size = 16
num_classes = 10
dim = 512
depth = 6
heads = 8
mlp_dim = 2048
channels = 3
dropout = 0.0
emb_dropout = 0.0


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, channels, image_size, image_size)]


def get_init_inputs() -> list[object]:
    return [
        image_size,
        patch_size,
        num_classes,
        dim,
        depth,
        heads,
        mlp_dim,
        channels,
        dropout,
        emb_dropout,
    ]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    image_size = 112
    dim = 160
    mlp_dim = 640


VARIED = ("batch_size",)
