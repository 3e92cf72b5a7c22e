// The sampling rule for one token. Build without fused multiply-add: z must round alike on every backend.
#pragma once

#include <float.h>
#include <math.h>

#include "call.h"
#include "philox.h"

namespace lqcd {

constexpr float kInfinity = INFINITY;

LQCD_INLINE float larger(float a, float b) { return a > b ? a : b; }
LQCD_INLINE float smaller(float a, float b) { return a < b ? a : b; }

// One row's parameters.
struct Rule {
  float alpha, log_beta, inverse_temperature, top_p;
  int32_t top_k;  // at most the vocabulary, which means no limit
  bool greedy, valid;
  Noise noise;

  LQCD_INLINE Rule(const Call& call, int64_t row) : alpha(call.alpha.at(row)), top_p(call.top_p.at(row)) {
    const float beta = call.beta.at(row), temperature = call.temperature.at(row);
    const int64_t k = call.top_k.at(row);
    valid = alpha >= 0 && alpha < kInfinity && beta >= 0 && beta <= 1 && temperature >= 0 &&
            temperature < kInfinity && k >= 0 && top_p > 0 && top_p <= 1 && call.offset.at(row) >= 0;
    // Libraries disagree in the last bit of logf; rounding a double makes the head the same everywhere.
    log_beta = static_cast<float>(log(static_cast<double>(beta)));
    inverse_temperature = smaller(1.0f / temperature, FLT_MAX);
    top_k = static_cast<int32_t>(k > 0 && k < call.vocabulary ? k : call.vocabulary);
    greedy = temperature == 0;
    noise = {static_cast<uint64_t>(call.seed.at(row)), static_cast<uint64_t>(call.offset.at(row)),
             call.seed_per_row ? 0 : static_cast<uint32_t>(row)};
  }

  // `peak` is the largest neutral logit, or NaN if there is a NaN.
  LQCD_INLINE bool accepts(float peak) const { return valid && fabsf(peak) < kInfinity; }

  // The head is the tokens whose neutral logit reaches this. It is finite, which keeps -inf out.
  LQCD_INLINE float cutoff(float peak) const { return larger(peak + log_beta, -FLT_MAX); }

  // z for a token of the head: finite, or +inf to say that the leading logit makes the row invalid.
  LQCD_INLINE float contrast(float neutral, float leading) const {
    const float z = smaller(larger(neutral + alpha * (neutral - leading), -FLT_MAX), FLT_MAX);
    const float checked = leading < kInfinity ? z : kInfinity;
    return ((alpha == 0) | (leading == -kInfinity)) ? neutral : checked;
  }

  // Log of the unnormalized probability. Shifting first keeps large logits and small temperatures precise.
  LQCD_INLINE float log_weight(float z, float best) const { return (z - best) * inverse_temperature; }
};

}  // namespace lqcd
