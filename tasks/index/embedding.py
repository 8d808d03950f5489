import torch
import torch.nn as nn


class Model(nn.Module):
    """Looks up rows of a learned table: out[n, t, :] = embedding.weight[indices[n, t], :].

    The table has shape (num_embeddings, embedding_dim).

    Input indices: (batch_size, seq_len), int64 in [0, num_embeddings)
    Output: (batch_size, seq_len, embedding_dim)
    """

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(num_embeddings, embedding_dim)

    def forward(self, indices: torch.Tensor) -> torch.Tensor:
        rows: torch.Tensor = self.embedding(indices)
        return rows


batch_size = 512
seq_len = 128
num_embeddings = 100000
embedding_dim = 768


def get_inputs() -> list[torch.Tensor]:
    return [torch.randint(0, num_embeddings, (batch_size, seq_len))]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 96
    seq_len = 64


VARIED = ("batch_size", "seq_len")
