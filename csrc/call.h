// The plain C interface of the native kernels. It names no torch type, so a built library outlives a torch upgrade.
// lqcd_kernels/sampling/native.py packs this struct: every field is eight bytes wide, so there is no padding.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define LQCD_INLINE __host__ __device__ __forceinline__
#else
#define LQCD_INLINE inline __attribute__((always_inline))
#endif

#define LQCD_EXPORT extern "C" __attribute__((visibility("default")))

namespace lqcd {

enum class Dtype : int64_t { kFloat32, kFloat16, kBfloat16 };

struct Logits {
  const void* data;
  int64_t row_stride;  // in elements
  int64_t token_stride;
  Dtype dtype;
};

// One value for the whole batch, or an array of them.
template <class Value, class Scalar>
struct Parameter {
  const Value* values;
  int64_t stride;
  Scalar scalar;

  LQCD_INLINE Value at(int64_t row) const { return values ? values[row * stride] : static_cast<Value>(scalar); }
};

struct Call {
  Logits neutral, leading;
  int64_t rows, vocabulary;
  int64_t* tokens;
  float* logprobs;  // optional
  float* contrast;  // if set, the call writes z here and draws nothing
  Parameter<float, double> alpha, beta, temperature, top_p;
  Parameter<int64_t, int64_t> top_k, seed, offset;
  int64_t seed_per_row;
};

}  // namespace lqcd
