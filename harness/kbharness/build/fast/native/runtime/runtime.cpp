// The one translation unit that sees the real pybind11, so that answers convert arguments, pick
// overloads and raise exceptions with the same code as a stock build.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/csrc/utils/pybind.h>

#include "../include/kbharness/caster.h"
#include "../include/kbharness/runtime.h"
#include "../include/kbharness/variable.h"

namespace kbharness {
namespace {

template <class T>
using RealCaster = py::detail::make_caster<T>;

template <class T>
RealCaster<T>& real_caster(unsigned char* storage) {
  return *std::launder(reinterpret_cast<RealCaster<T>*>(storage));
}

// A pybind11 function whose signature is known only at run time.
class BoundFunction : public py::cpp_function {
 public:
  BoundFunction(py::handle module, const char* name, const Function& function) {
    const py::object sibling = py::getattr(module, name, py::none());
    auto record = make_function_record();
    record->data[0] = new Function(function);
    record->impl = &dispatch;
    record->nargs_pos = static_cast<std::uint16_t>(function.parameter_count);
    annotate(*record, py::name(name), py::scope(module), py::sibling(sibling), function.doc);
    for (std::size_t i = 0; i < function.keyword_count; ++i) {
      const auto [keyword, default_value] = function.keywords[i];
      if (default_value) {
        annotate(*record, py::arg(keyword) = py::reinterpret_steal<py::object>(default_value));
      } else {
        annotate(*record, py::arg(keyword));
      }
    }
    const std::type_info* const no_classes[] = {nullptr};
    initialize_generic(
        std::move(record), signature(function).c_str(), no_classes, function.parameter_count);
  }

 private:
  template <class... Extra>
  static void annotate(py::detail::function_record& record, const Extra&... extra) {
    py::detail::process_attributes<Extra...>::init(extra..., &record);
  }

  static std::string signature(const Function& function) {
    std::string text = "(";
    for (std::size_t i = 0; i < function.parameter_count; ++i) {
      text += std::string(i ? ", {" : "{") + function.parameter_types[i] + "}";
    }
    return text + ") -> " + function.result_type;
  }

  static py::handle dispatch(py::detail::function_call& source) {
    const Function& function = *static_cast<const Function*>(source.func.data[0]);
    Call call;
    for (std::size_t i = 0; i < function.parameter_count; ++i) {
      call.arguments[i] = source.args[i].ptr();
      call.convert[i] = source.args_convert[i];
    }
    return function.invoke(function.callable, call) ? call.result : PYBIND11_TRY_NEXT_OVERLOAD;
  }
};

}  // namespace

template <class T>
Caster<T>::Caster() {
  static_assert(sizeof(RealCaster<T>) <= sizeof(storage_));
  new (storage_) RealCaster<T>();
}

template <class T>
Caster<T>::~Caster() {
  std::destroy_at(&real_caster<T>(storage_));
}

template <class T>
bool Caster<T>::load(PyObject* source, bool convert) {
  return real_caster<T>(storage_).load(source, convert);
}

template <class T>
T& Caster<T>::value() {
  return real_caster<T>(storage_);
}

template <class T>
PyObject* Caster<T>::cast(const T& value) {
  return RealCaster<T>::cast(value, py::return_value_policy::move, {}).ptr();
}

template <class T>
const char* Caster<T>::name() {
  return RealCaster<T>::name.text;
}

#define KBHARNESS_INSTANTIATE(Type) template class Caster<Type>;
KBHARNESS_FOR_EACH_TYPE(KBHARNESS_INSTANTIATE)

void define(PyObject* module, const char* name, const Function& function) {
  py::setattr(module, name, BoundFunction(module, name, function));
}

void with_torch_errors(void (*body)(void*), void* context) {
  torch::wrap_pybind_function(body)(context);
}

PyObject* create_module(PyModuleDef* definition, void (*fill)(PyObject*)) {
  try {
    py::detail::get_internals();
    auto module = py::reinterpret_steal<py::object>(PyModule_Create(definition));
    if (module) {
      fill(module.ptr());
    }
    return module.release().ptr();
  }
  PYBIND11_CATCH_INIT_EXCEPTIONS
  return nullptr;
}

at::Tensor make_variable(at::Tensor data, bool requires_grad, bool allow_tensor_metadata_change) {
  return torch::autograd::make_variable(
      std::move(data), requires_grad, allow_tensor_metadata_change);
}

}  // namespace kbharness
