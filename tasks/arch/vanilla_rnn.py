import torch
import torch.nn as nn


class Model(nn.Module):
    """One step of an Elman RNN: hidden = tanh(i2h([x, hidden])), and the output is h2o(hidden).

    The step starts from initial_hidden or, without it, from the state that the last call left.

    Inputs: x (batch_size, input_size) and initial_hidden (batch_size, hidden_size). Output:
    (batch_size, output_size).
    """

    def __init__(self, input_size: int, hidden_size: int, output_size: int) -> None:
        super().__init__()
        self.hidden = torch.randn(batch_size, hidden_size)
        self.i2h = nn.Linear(input_size + hidden_size, hidden_size)
        self.h2o = nn.Linear(hidden_size, output_size)
        self.tanh = nn.Tanh()

    def forward(self, x: torch.Tensor, initial_hidden: torch.Tensor | None = None) -> torch.Tensor:
        previous = self.hidden.to(x.device) if initial_hidden is None else initial_hidden
        self.hidden = self.tanh(self.i2h(torch.cat((x, previous), dim=1)))
        out: torch.Tensor = self.h2o(self.hidden)
        return out


batch_size = 256
input_size = 16384
hidden_size = 16384
output_size = 8192


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, input_size), torch.rand(batch_size, hidden_size)]


def get_init_inputs() -> list[object]:
    return [input_size, hidden_size, output_size]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    input_size = 640
    hidden_size = 512
    output_size = 384


VARIED = ()
