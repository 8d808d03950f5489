import torch
import torch.nn as nn


class Model(nn.Module):
    """Bidirectional multi-layer LSTM, then a linear layer on its output at the last time step.

    Inputs: x (batch_size, seq_len, input_size) and the initial states h0 and c0
    (2 * num_layers, batch_size, hidden_size). Output: (batch_size, output_size).
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        output_size: int,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.lstm = nn.LSTM(
            input_size,
            hidden_size,
            num_layers,
            batch_first=True,
            dropout=dropout,
            bidirectional=True,
        )
        self.fc = nn.Linear(2 * hidden_size, output_size)

    def forward(self, x: torch.Tensor, h0: torch.Tensor, c0: torch.Tensor) -> torch.Tensor:
        steps, _ = self.lstm(x, (h0, c0))
        out: torch.Tensor = self.fc(steps[:, -1])
        return out


batch_size = 10
seq_len = 512
input_size = 128
hidden_size = 256
num_layers = 6
output_size = 10
dropout = 0.0


def get_inputs() -> list[torch.Tensor]:
    return [
        torch.rand(batch_size, seq_len, input_size),
        torch.rand(2 * num_layers, batch_size, hidden_size),
        torch.rand(2 * num_layers, batch_size, hidden_size),
    ]


def get_init_inputs() -> list[object]:
    return [input_size, hidden_size, num_layers, output_size, dropout]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 8
    seq_len = 96
    input_size = 32
    hidden_size = 96
    num_layers = 3


VARIED = ("batch_size", "seq_len")
