// Stands in for torch's header, which every operator includes and none needs.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/irange.h>

// Torch's header opens this namespace, which decides how a forgotten CUDA include is reported.
namespace at::cuda {}
