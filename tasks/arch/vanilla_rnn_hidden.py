import torch
import torch.nn as nn


class Model(nn.Module):
    """Elman RNN over a sequence: hidden = tanh(i2h([x[t], hidden])), and out[t] = h2o(hidden).

    Inputs: x (seq_len, batch_size, input_size) and the initial state h0 (batch_size, hidden_size).
    Output: (seq_len, batch_size, output_size).
    """

    def __init__(self, input_size: int, hidden_size: int, output_size: int) -> None:
        super().__init__()
        self.i2h = nn.Linear(input_size + hidden_size, hidden_size)
        self.h2o = nn.Linear(hidden_size, output_size)
        self.tanh = nn.Tanh()

    def forward(self, x: torch.Tensor, h0: torch.Tensor) -> torch.Tensor:
        hidden = h0
        outputs = []
        for step in x:
            hidden = self.tanh(self.i2h(torch.cat((step, hidden), dim=1)))
            outputs.append(self.h2o(hidden))
        return torch.stack(outputs)


batch_size = 8
seq_len = 256
input_size = 1024
hidden_size = 256
output_size = 128


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(seq_len, batch_size, input_size), torch.rand(batch_size, hidden_size)]


def get_init_inputs() -> list[object]:
    return [input_size, hidden_size, output_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    seq_len = 160
    input_size = 256
    hidden_size = 128
    output_size = 64


VARIED = ("batch_size", "seq_len")
