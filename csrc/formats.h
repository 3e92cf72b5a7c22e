// The three logit formats, as raw bits.
#pragma once

#include <string.h>

#include "call.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace lqcd {

template <class To, class From>
LQCD_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct Float32 {
  using Bits = uint32_t;
  static constexpr Bits kNegativeInfinity = 0xFF800000;
  static LQCD_INLINE float decode(Bits bits) { return bit_cast<float>(bits); }
};

struct Bfloat16 {
  using Bits = uint16_t;
  static constexpr Bits kNegativeInfinity = 0xFF80;
  static LQCD_INLINE float decode(Bits bits) { return bit_cast<float>(uint32_t{bits} << 16); }
};

struct Float16 {
  using Bits = uint16_t;
  static constexpr Bits kNegativeInfinity = 0xFC00;
  static LQCD_INLINE float decode(Bits bits) {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    // Selects in place of branches, so that loops over it vectorize on any instruction set.
    const uint32_t exponent = bits & 0x7C00u, rebiased = ((bits & 0x7FFFu) << 13) + (112u << 23);
    const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(rebiased + (1u << 23)) - 0x1p-14f);
    const uint32_t magnitude = exponent == 0 ? subnormal : exponent == 0x7C00u ? rebiased + (112u << 23) : rebiased;
    return bit_cast<float>(magnitude | (bits & 0x8000u) << 16);
#endif
  }
};

// One row of logits in a known format.
template <class Format>
struct Row {
  const typename Format::Bits* data;
  int64_t stride;

  LQCD_INLINE Row(const Logits& logits, int64_t row)
      : data(static_cast<const typename Format::Bits*>(logits.data) + row * logits.row_stride),
        stride(logits.token_stride) {}
  LQCD_INLINE float operator[](int32_t token) const { return Format::decode(data[token * stride]); }
};

LQCD_INLINE float logit_at(const Logits& logits, int64_t row, int32_t token) {
  if (logits.dtype == Dtype::kFloat32) return Row<Float32>(logits, row)[token];
  return logits.dtype == Dtype::kFloat16 ? Row<Float16>(logits, row)[token] : Row<Bfloat16>(logits, row)[token];
}

}  // namespace lqcd
