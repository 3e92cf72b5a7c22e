// The largest of some logits, or NaN if there is one. It compares bit patterns as integers, which needs no conversion
// and, unlike a float maximum, vectorizes without giving up NaN.
#pragma once

#include <math.h>

#include <algorithm>
#include <type_traits>

#include "../formats.h"

namespace lqcd {

// `at(i)` gives three candidates: for the signed maximum, the unsigned minimum and the unsigned maximum.
template <class Format, class At>
LQCD_INLINE float peak_among(int32_t count, At at) {
  using Bits = typename Format::Bits;
  using Signed = std::make_signed_t<Bits>;
  Signed most_positive = -1;
  Bits least_negative = Format::kNegativeInfinity, most_negative = 0;
#pragma GCC unroll 1
  for (int32_t i = 0; i < count; ++i) {
    most_positive = std::max(most_positive, static_cast<Signed>(at(0, i)));
    least_negative = std::min(least_negative, at(1, i));
    most_negative = std::max(most_negative, at(2, i));
  }
  if (most_negative > Format::kNegativeInfinity) return NAN;
  return Format::decode(most_positive >= 0 ? static_cast<Bits>(most_positive) : least_negative);
}

template <class Format>
LQCD_INLINE float peak_of(const typename Format::Bits* data, int64_t stride, int32_t count) {
  return peak_among<Format>(count, [=](int, int32_t i) __attribute__((always_inline)) { return data[i * stride]; });
}

// The main pass, for contiguous logits, in vectors of kBytes. Left to itself the compiler loads each of them three
// times, or waits on a single running maximum.
template <class Format, int kBytes, int32_t kCount>
LQCD_INLINE float peak_of_run(const typename Format::Bits* data) {
  using Bits = typename Format::Bits;
  using SignedBits = std::make_signed_t<Bits>;
  typedef Bits Unsigned __attribute__((vector_size(kBytes)));
  typedef SignedBits Signed __attribute__((vector_size(kBytes)));
  struct Extremes {
    Signed positive;
    Unsigned least, most;

    LQCD_INLINE void merge(const Extremes& other) {
      const Extremes a = *this, b = other;  // as values, these become the processor's min and max
      positive = a.positive > b.positive ? a.positive : b.positive;
      least = a.least < b.least ? a.least : b.least;
      most = a.most > b.most ? a.most : b.most;
    }
    LQCD_INLINE void load(const Bits* from) {
      Unsigned bits;
      memcpy(&bits, from, kBytes);
#if defined(__x86_64__) && !defined(__clang__)
      asm("" : "+v"(bits));  // keeps it in a register
#endif
      positive = (Signed)bits, least = most = bits;
    }
  };
  constexpr int32_t kLanes = kBytes / sizeof(Bits);
  Extremes even, odd, next;
  even.load(data), odd.load(data + kLanes);
#pragma GCC unroll 2
  for (int32_t i = 2 * kLanes; i < kCount; i += 2 * kLanes) {
    next.load(data + i), even.merge(next);
    next.load(data + i + kLanes), odd.merge(next);
  }
  even.merge(odd);
  Bits lanes[3][kLanes];
  memcpy(lanes, &even, sizeof lanes);
  return peak_among<Format>(kLanes, [&](int kind, int32_t i) __attribute__((always_inline)) { return lanes[kind][i]; });
}

}  // namespace lqcd
