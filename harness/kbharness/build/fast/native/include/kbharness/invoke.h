// Converts the arguments of one call, runs the C++ function and converts its result.
#pragma once

#include <kbharness/caster.h>
#include <kbharness/runtime.h>

#include <tuple>
#include <type_traits>
#include <utility>

namespace kbharness {

template <class F>
struct SignatureOf : SignatureOf<decltype(&F::operator())> {};
template <class R, class... A>
struct SignatureOf<R (*)(A...)> {
  using type = R(A...);
};
template <class C, class R, class... A>
struct SignatureOf<R (C::*)(A...) const> : SignatureOf<R (*)(A...)> {};

// Like pybind11, a `float*` parameter takes a Python float and points to a copy of it.
template <class A>
using CasterFor = Caster<std::remove_cv_t<std::remove_pointer_t<std::remove_reference_t<A>>>>;

template <std::size_t Index, class A>
struct Parameter {
  CasterFor<A> caster;

  decltype(auto) get() {
    if constexpr (std::is_pointer_v<A>) {
      return &caster.value();
    } else {
      return static_cast<A&&>(caster.value());
    }
  }
};

template <class R>
struct Result : Caster<R> {};

template <class... T>
struct Result<std::tuple<T...>> {
  static const char* name() { return "tuple"; }

  static PyObject* cast(const std::tuple<T...>& values) {
    return std::apply([](const T&... value) { return pack(Caster<T>::cast(value)...); }, values);
  }

  template <class... Object>
  static PyObject* pack(Object... item) {
    PyObject* tuple = (item && ...) ? PyTuple_Pack(sizeof...(item), item...) : nullptr;
    (Py_DecRef(item), ...);
    return tuple;
  }
};

template <class First, class Second>
struct Result<std::pair<First, Second>> : Result<std::tuple<First, Second>> {};

template <>
struct Result<void> {
  static const char* name() { return "None"; }
};

template <class F, class Guard, bool TorchErrors, class Signature, class Indices>
struct Invoker;

template <class F, class Guard, bool TorchErrors, class R, class... A, std::size_t... I>
struct Invoker<F, Guard, TorchErrors, R(A...), std::index_sequence<I...>> : Parameter<I, A>... {
  static constexpr std::size_t kParameters = sizeof...(A);
  static_assert(kParameters <= Call::kMaxArguments);
  using Value = std::decay_t<R>;

  static Function describe(const F& callable) {
    return {new F(callable), &invoke, {CasterFor<A>::name()...}, kParameters, Result<Value>::name()};
  }

  static bool invoke(void* callable, Call& call) {
    Invoker self;
    if (!(self.Parameter<I, A>::caster.load(call.arguments[I], call.convert[I]) && ...)) {
      return false;
    }
    F& function = *static_cast<F*>(callable);
    if constexpr (std::is_void_v<R>) {
      run([&] { function(self.Parameter<I, A>::get()...); });
      call.result = Py_NewRef(Py_None);
    } else {
      Value value;
      run([&] { value = function(self.Parameter<I, A>::get()...); });
      call.result = Result<Value>::cast(value);
    }
    return true;
  }

  template <class Body>
  static void run(Body body) {
    [[maybe_unused]] Guard guard;
    if constexpr (TorchErrors) {
      with_torch_errors([](void* erased) { (*static_cast<Body*>(erased))(); }, &body);
    } else {
      body();
    }
  }
};

template <class R, class... A>
std::index_sequence_for<A...> indices_of(R (*)(A...));

template <class F, class Guard, bool TorchErrors, class Signature = typename SignatureOf<F>::type>
using InvokerFor =
    Invoker<F, Guard, TorchErrors, Signature, decltype(indices_of(std::declval<Signature*>()))>;

}  // namespace kbharness
