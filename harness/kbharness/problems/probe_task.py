"""A short task, on which the judge measures what being in a candidate's process costs a call."""

import torch


class Model(torch.nn.Linear):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x).relu()


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(256, 256)]


def get_init_inputs() -> list[int]:
    return [256, 256]
