// pybind11's type casters behind an opaque face. The runtime library holds the real ones.
#pragma once

#include <ATen/core/Tensor.h>
#include <Python.h>

#include <optional>
#include <string>
#include <vector>

// A bound function with any other parameter or result type builds stock.
#define KBHARNESS_FOR_EACH_TYPE(_)                                                           \
  _(bool) _(int) _(long) _(long long) _(unsigned) _(unsigned long) _(unsigned long long)     \
  _(float) _(double) _(std::string) _(at::Tensor) _(at::IntArrayRef)                         \
  _(std::vector<int>) _(std::vector<long>) _(std::vector<float>) _(std::vector<double>)      \
  _(std::vector<at::Tensor>) _(std::optional<at::Tensor>) _(std::optional<int>)              \
  _(std::optional<long>) _(std::optional<float>) _(std::optional<double>)

namespace kbharness {

template <class T>
class C10_EXPORT Caster {
#define KBHARNESS_IS(Type) std::is_same_v<T, Type> ||
  static_assert(KBHARNESS_FOR_EACH_TYPE(KBHARNESS_IS) false, "no prebuilt caster for this type");
#undef KBHARNESS_IS

 public:
  Caster();
  Caster(const Caster&) = delete;
  ~Caster();

  bool load(PyObject* source, bool convert);
  T& value();
  // A new reference, or null with a Python error set.
  static PyObject* cast(const T& value);
  // The type as pybind11 writes it in a signature.
  static const char* name();

 private:
  alignas(16) unsigned char storage_[64];
};

}  // namespace kbharness
