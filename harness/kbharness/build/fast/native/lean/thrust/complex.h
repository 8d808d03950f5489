// Just enough declarations for c10::complex to parse, for answers with no complex numbers.
// The real header brings in much of libcu++.
#pragma once

// Answers rely on this, which the real header happens to include.
#include <cfloat>

namespace thrust {

template <class T>
struct complex {
  __host__ __device__ complex(const T& real = T(), const T& imag = T());
  __host__ __device__ T real() const;
  __host__ __device__ T imag() const;
};

template <class T>
__host__ __device__ T abs(const complex<T>&);

template <class T>
__host__ __device__ complex<T> polar(const T&, const T&);

#define KBHARNESS_DECLARE(name)     \
  template <class T, class... More> \
  __host__ __device__ complex<T> name(const complex<T>&, const More&...);
KBHARNESS_DECLARE(acos) KBHARNESS_DECLARE(acosh) KBHARNESS_DECLARE(asin) KBHARNESS_DECLARE(asinh)
KBHARNESS_DECLARE(atan) KBHARNESS_DECLARE(atanh) KBHARNESS_DECLARE(cos) KBHARNESS_DECLARE(cosh)
KBHARNESS_DECLARE(exp) KBHARNESS_DECLARE(log) KBHARNESS_DECLARE(log10) KBHARNESS_DECLARE(pow)
KBHARNESS_DECLARE(sin) KBHARNESS_DECLARE(sinh) KBHARNESS_DECLARE(sqrt) KBHARNESS_DECLARE(tan)
KBHARNESS_DECLARE(tanh)
#undef KBHARNESS_DECLARE

}  // namespace thrust

namespace cuda {}
