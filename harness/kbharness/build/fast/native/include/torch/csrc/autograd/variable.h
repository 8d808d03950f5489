// Stands in for autograd's internals, of which torch's factory functions need one call.
#pragma once

#include <ATen/core/Tensor.h>
#include <kbharness/variable.h>

namespace torch::autograd {

using Variable = at::Tensor;
using kbharness::make_variable;

}  // namespace torch::autograd
