// After torch/extension.h this header adds nothing. Alone it lacks torch's casters.
#ifndef PYBIND11_MODULE
#error "pybind11 without torch/extension.h needs the stock build"
#endif
