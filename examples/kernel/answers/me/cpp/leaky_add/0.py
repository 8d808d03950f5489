import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
torch::Tensor leaky_add(torch::Tensor x, torch::Tensor y) {
    auto out = torch::empty_like(x);
    const float *a = x.data_ptr<float>(), *b = y.data_ptr<float>();
    float* result = out.data_ptr<float>();
    for (int64_t i = 0, n = x.numel(); i < n; ++i) {
        const float sum = a[i] + b[i];
        result[i] = std::max(sum, 0.01f * sum);
    }
    return out;
}
"""

kernels = load_inline("leaky_add", SOURCE, functions=["leaky_add"], extra_cflags=["-O3"])


class ModelNew(nn.Module):
    def forward(self, x, y):
        return kernels.leaky_add(x.contiguous(), y.contiguous())
