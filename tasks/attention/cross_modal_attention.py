import torch
import torch.nn as nn


class Model(nn.Module):
    """Multi-head attention from text tokens to image patches, without a mask.

    A linear layer each maps text and img to d_model_text features. nn.MultiheadAttention then takes
    its queries from the text and its keys and values from the image, through its own projections.

    Inputs: text (batch_size, text_len, d_model_text) and img
    (batch_size, num_patches, d_model_img). Output: the shape of text.
    """

    def __init__(self, d_model_text: int = 256, d_model_img: int = 512, num_heads: int = 8) -> None:
        super().__init__()
        self.q_proj = nn.Linear(d_model_text, d_model_text)
        self.kv_proj = nn.Linear(d_model_img, d_model_text)
        self.mha = nn.MultiheadAttention(d_model_text, num_heads, batch_first=True)

    def forward(self, text: torch.Tensor, img: torch.Tensor) -> torch.Tensor:
        q = self.q_proj(text)
        kv = self.kv_proj(img)
        out: torch.Tensor = self.mha(q, kv, kv)[0]
        return out


batch_size = 4
text_len = 32
num_patches = 196
d_model_text = 256
d_model_img = 512
num_heads = 8


def get_inputs() -> list[torch.Tensor]:
    return [
        torch.rand(batch_size, text_len, d_model_text),
        torch.rand(batch_size, num_patches, d_model_img),
    ]


def get_init_inputs() -> list[object]:
    return [d_model_text, d_model_img, num_heads]


# The task's other sizes. From here on, the file is not shown to a model.
VARIED = ("batch_size", "text_len", "num_patches")
