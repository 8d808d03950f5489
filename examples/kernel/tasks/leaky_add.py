import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x, y):
        return nn.functional.leaky_relu(x + y, 0.25)


def get_inputs():
    return [torch.rand(256, 1024), torch.rand(256, 1024)]


def get_init_inputs():
    return []
