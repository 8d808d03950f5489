// What an answer's binding asks of the runtime library.
#pragma once

#include <Python.h>
#include <c10/macros/Export.h>

#include <cstddef>

namespace kbharness {

// One call from Python. pybind11 has already placed keywords and defaults.
struct Call {
  static constexpr std::size_t kMaxArguments = 64;
  PyObject* arguments[kMaxArguments];
  bool convert[kMaxArguments];
  PyObject* result;
};

// A C++ function with its type erased. All of it lives as long as the process.
struct Function {
  void* callable;
  // False when the arguments do not convert, so that the next overload is tried.
  bool (*invoke)(void* callable, Call& call);
  const char* parameter_types[Call::kMaxArguments];
  std::size_t parameter_count;
  const char* result_type;
  const char* doc;
  struct Keyword {
    const char* name;
    PyObject* default_value;
  } keywords[Call::kMaxArguments];
  std::size_t keyword_count;
};

C10_EXPORT void define(PyObject* module, const char* name, const Function& function);

// Runs `body` with torch's translation of warnings and exceptions, as wrap_pybind_function does.
C10_EXPORT void with_torch_errors(void (*body)(void*), void* context);

// Creates a module and fills it. Returns null with a Python error set if `fill` throws.
C10_EXPORT PyObject* create_module(PyModuleDef* definition, void (*fill)(PyObject*));

}  // namespace kbharness
