import torch
import torch.nn as nn


class Model(nn.Module):
    """Convolutional patch embedding followed by a transformer encoder over two tokens.

    linear_proj turns all of an image's patch embeddings into one token. A class token and that
    token pass through num_layers post-norm ReLU encoder layers, and fc_out maps the class token.

    Input: (batch_size, in_channels, image_size, image_size). Output: (batch_size, num_classes).
    """

    def __init__(
        self,
        num_classes: int,
        embed_dim: int = 512,
        num_heads: int = 8,
        num_layers: int = 6,
        mlp_ratio: float = 4.0,
        patch_size: int = 4,
        in_channels: int = 3,
        image_size: int = 32,
    ) -> None:
        super().__init__()
        num_patches = (image_size // patch_size) ** 2
        mlp_dim = int(embed_dim * mlp_ratio)
        self.conv1 = nn.Conv2d(in_channels, embed_dim, kernel_size=patch_size, stride=patch_size)
        self.linear_proj = nn.Linear(embed_dim * num_patches, embed_dim)
        self.transformer_layers = nn.ModuleList(
            nn.TransformerEncoderLayer(embed_dim, num_heads, mlp_dim, dropout=0.0, batch_first=True)
            for _ in range(num_layers)
        )
        self.cls_token = nn.Parameter(torch.zeros(1, 1, embed_dim))
        self.fc_out = nn.Linear(embed_dim, num_classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        image_token = self.linear_proj(self.conv1(x).flatten(1)).unsqueeze(1)
        tokens = torch.cat((self.cls_token.expand(x.shape[0], -1, -1), image_token), dim=1)
        for layer in self.transformer_layers:
            tokens = layer(tokens)
        logits: torch.Tensor = self.fc_out(tokens[:, 0])
        return logits


batch_size = 10
in_channels = 3
image_size = 32
num_classes = 1000
embed_dim = 128
num_heads = 4


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, in_channels, image_size, image_size)]


def get_init_inputs() -> list[object]:
    return [num_classes, embed_dim, num_heads]


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size",)
