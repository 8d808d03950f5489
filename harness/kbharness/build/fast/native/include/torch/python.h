// Stands in for pybind11 and torch's bindings: the part of them that defines plain functions.
#pragma once

#include <kbharness/invoke.h>

// Hidden, like pybind11 itself, so that these names never meet the real ones at load time.
#pragma GCC visibility push(hidden)

namespace kbharness {

template <class F>
struct WithTorchErrors {
  F function;
};

struct NoGuard {};

}  // namespace kbharness

namespace pybind11 {

class gil_scoped_release {
 public:
  gil_scoped_release() : state_(PyEval_SaveThread()) {}
  gil_scoped_release(const gil_scoped_release&) = delete;
  ~gil_scoped_release() { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_;
};

template <class Guard>
struct call_guard {};

struct arg_v {
  const char* name;
  PyObject* value;
};

struct arg {
  explicit arg(const char* keyword) : name(keyword) {}

  template <class T>
  arg_v operator=(const T& value) const {
    return {name, kbharness::Caster<T>::cast(value)};
  }

  const char* name;
};

class module_ {
  struct Doc {
    PyObject* module;
    void operator=(const char* text) { PyModule_SetDocString(module, text); }
  };

 public:
  explicit module_(PyObject* module) : module_object_(module) {}

  template <class F, class... Extra>
  module_& def(const char* name, F function, const Extra&... extra) {
    return add<false>(name, function, extra...);
  }

  template <class F, class... Extra>
  module_& def(const char* name, kbharness::WithTorchErrors<F> wrapped, const Extra&... extra) {
    return add<true>(name, wrapped.function, extra...);
  }

  Doc doc() { return {module_object_}; }

 private:
  template <bool TorchErrors, class F, class... Extra>
  module_& add(const char* name, const F& callable, const Extra&... extra) {
    constexpr bool kReleases = (std::is_same_v<Extra, call_guard<gil_scoped_release>> || ...);
    using Guard = std::conditional_t<kReleases, gil_scoped_release, kbharness::NoGuard>;
    using Invoker = kbharness::InvokerFor<F, Guard, TorchErrors>;
    constexpr std::size_t kKeywords =
        (0 + ... + (std::is_same_v<Extra, arg> || std::is_same_v<Extra, arg_v>));
    static_assert(kKeywords == 0 || kKeywords == Invoker::kParameters, "one py::arg a parameter");

    kbharness::Function function = Invoker::describe(callable);
    (annotate(function, extra), ...);
    kbharness::define(module_object_, name, function);
    return *this;
  }

  static void annotate(kbharness::Function& function, const char* doc) { function.doc = doc; }
  static void annotate(kbharness::Function&, call_guard<gil_scoped_release>) {}
  static void annotate(kbharness::Function& function, arg keyword) {
    annotate(function, arg_v{keyword.name, nullptr});
  }
  static void annotate(kbharness::Function& function, arg_v keyword) {
    function.keywords[function.keyword_count++] = {keyword.name, keyword.value};
  }

  PyObject* module_object_;
};

using module = module_;

}  // namespace pybind11

namespace py = pybind11;

namespace torch {

template <class F>
kbharness::WithTorchErrors<F> wrap_pybind_function(F function) {
  return {function};
}

}  // namespace torch

#pragma GCC visibility pop

// The extra level expands TORCH_EXTENSION_NAME before it is pasted.
#define PYBIND11_MODULE(name, variable) KBHARNESS_MODULE(name, variable)
#define KBHARNESS_MODULE(name, variable)                                         \
  static void pybind11_init_##name(::pybind11::module_&);                        \
  PyMODINIT_FUNC PyInit_##name() {                                               \
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, #name};              \
    return ::kbharness::create_module(&definition, [](PyObject* module_object) { \
      ::pybind11::module_ filled(module_object);                                 \
      pybind11_init_##name(filled);                                              \
    });                                                                          \
  }                                                                              \
  void pybind11_init_##name(::pybind11::module_& variable)
