"""Plain loop, which is many times slower on negative inputs than on the task's."""
import torch
import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
torch::Tensor elu_forward(torch::Tensor x) {
    auto out = torch::empty_like(x);
    const float* src = x.data_ptr<float>();
    float* dst = out.data_ptr<float>();
    const int64_t n = x.numel();
    for (int64_t i = 0; i < n; ++i) dst[i] = src[i] < 0.0f ? std::expm1(src[i]) : src[i];
    return out;
}
"""

ext = load_inline(name="elu_branching", cpp_sources=SOURCE, functions=["elu_forward"], extra_cflags=["-O3"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.elu_forward(x.contiguous())
