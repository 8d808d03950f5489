"""ELU. Inputs lie in [0, 1), where a kernel never needs exp."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return torch.nn.functional.elu(x)


rows = 255
cols = 4099


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
