// The part of torch/extension.h that is the same for every answer, precompiled for g++.
#define AT_PER_OPERATOR_HEADERS

#include <ATen/Context.h>
#include <ATen/DeviceGuard.h>
#include <ATen/Dispatch.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/Formatting.h>
#include <ATen/core/Tensor.h>
#include <torch/python.h>

// Tells an answer's pruned TensorBody.h that the whole class is here already.
#define KBHARNESS_PRECOMPILED
