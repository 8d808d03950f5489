import torch
import torch.nn as nn


class Model(nn.Module):
    """Bidirectional multi-layer GRU that returns the last layer's output at every time step.

    Inputs: x (seq_len, batch_size, input_size) and the initial state h0
    (2 * num_layers, batch_size, hidden_size). Output: (seq_len, batch_size, 2 * hidden_size), the
    forward direction first.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 3,
        bias: bool = True,
        batch_first: bool = False,
    ) -> None:
        super().__init__()
        self.gru = nn.GRU(
            input_size, hidden_size, num_layers, bias, batch_first, bidirectional=True
        )
        self.h0 = torch.randn(2 * num_layers, batch_size, hidden_size)  # never read

    def forward(self, x: torch.Tensor, h0: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.gru(x, h0)[0]
        return output


batch_size = 10
seq_len = 512
input_size = 128
hidden_size = 256
num_layers = 6


def get_inputs() -> list[torch.Tensor]:
    return [
        torch.rand(seq_len, batch_size, input_size),
        torch.rand(2 * num_layers, batch_size, hidden_size),
    ]


def get_init_inputs() -> list[object]:
    return [input_size, hidden_size, num_layers]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    seq_len = 48
    input_size = 32
    hidden_size = 64
    num_layers = 3


VARIED = ("seq_len",)
