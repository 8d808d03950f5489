#pragma once

#include <ATen/core/Tensor.h>

namespace kbharness {

// Calls torch::autograd::make_variable in the runtime library.
C10_EXPORT at::Tensor make_variable(
    at::Tensor data, bool requires_grad = false, bool allow_tensor_metadata_change = true);

}  // namespace kbharness
