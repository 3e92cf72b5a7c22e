// One row's head on one CPU thread. The usual head of a few tokens goes straight to the shortlist; a wider one is
// visited tile by tile, in plain and branch-free loops that the compiler vectorizes for any instruction set.
#pragma once

#include <algorithm>
#include <memory>

#include "../formats.h"
#include "../select.h"
#include "peaks.h"
#include "scanned_row.h"

namespace lqcd {

constexpr int32_t kChunk = 128;  // how much of a tile is decoded at a time

// exp(x) for x <= 0, to a relative 2e-7; zero under e^-80. The library's expf does not vectorize.
LQCD_INLINE float exp_of_nonpositive(float x) {
  constexpr float kRounder = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  const float clamped = larger(x, -80.0f), shifted = clamped * 1.44269504f + kRounder, power = shifted - kRounder;
  const float r = clamped - power * 0.693359375f + power * 2.12194440e-4f;  // ln 2 in two parts
  const float high_terms = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
  const float series = 1 + r * (1 + r * (0.5f + r * (1.0f / 6 + r * high_terms)));
  const float scaled = bit_cast<float>(bit_cast<uint32_t>(series) + (bit_cast<uint32_t>(shifted) << 23));
  return x < -80.0f ? 0.0f : scaled;
}

// A thread's working memory, for one row at a time.
struct Scratch {
  std::unique_ptr<float[]> span_peaks;
  std::unique_ptr<LiveTile[]> tiles;

  explicit Scratch(int64_t vocabulary)
      : span_peaks(new float[vocabulary / kSpan + 1]), tiles(new LiveTile[vocabulary / kTile + 1]) {}
};

template <class Format, int kBytes>
class TiledHead {
 public:
  const Rule rule;
  const Solo team{};

  LQCD_INLINE TiledHead(const Call& call, int64_t row, const Scratch& scratch)
      : rule(call, row),
        call_(call),
        row_(row),
        neutral_(call.neutral, row),
        vocabulary_(static_cast<int32_t>(call.vocabulary)),
        span_peaks_(scratch.span_peaks.get()),
        tiles_(scratch.tiles.get()) {}

  // Finds the head, and returns whether the row is valid so far.
  LQCD_INLINE bool locate() {
    const ScannedRow<Format, kBytes> row{neutral_, vocabulary_, span_peaks_};
    const float peak = row.scan();
    if (!rule.accepts(peak)) return false;
    cutoff_ = rule.cutoff(peak);
    tile_count_ = row.list_tiles(cutoff_, tiles_);
    if (!call_.contrast) listed_ = row.list_tokens(cutoff_, tiles_, tile_count_, list_.tokens);
    return true;
  }

  LQCD_INLINE Survey survey(float floor) {
    if (listed_) return survey_listed_tokens();  // select_token asks once, for all of a head that fits the list
    Survey survey;
    const LiveTile* previous = nullptr;
    visit(floor, [&](LiveTile& tile, int32_t start, const float* z) __attribute__((always_inline)) {
      int32_t count = 0, least = INT32_MAX, best = INT32_MIN;
      for (int32_t i = 0; i < kChunk; ++i) {
        count += z[i] >= floor;
        least = std::min(least, ordered(z[i] >= floor ? z[i] : kInfinity));
        best = std::max(best, ordered(z[i]));
      }
      if (count && survey.count + count <= Shortlist::kCapacity) {
        for (int32_t i = -1, slot = survey.count; slot < survey.count + count; ++slot) {
          i = next_reaching(z, i, floor);
          list_.tokens[slot] = start + i, list_.z[slot] = z[i];
        }
      }
      const float chunk_best = unordered(best);
      const int32_t place = chunk_best > survey.best ? next_reaching(z, -1, chunk_best) : 0;
      survey.merge({count, start + place, chunk_best, unordered(least)});
      tile.best = previous == &tile ? larger(tile.best, chunk_best) : chunk_best;
      previous = &tile;
    });
    return survey;
  }

  LQCD_INLINE Split split(float pivot, float best) {
    Split split;
    const float passed_over = visit(pivot, [&](LiveTile&, int32_t, const float* z) __attribute__((always_inline)) {
      int32_t count = 0, least_above = INT32_MAX, best_below = INT32_MIN;
      for (int32_t i = 0; i < kChunk; ++i) {
        count += z[i] >= pivot;
        least_above = std::min(least_above, ordered(z[i] >= pivot ? z[i] : kInfinity));
        best_below = std::max(best_below, ordered(z[i] >= pivot ? -kInfinity : z[i]));
      }
      float weights[kChunk];
      const bool needs_mass = count && rule.top_p < 1;
      split.merge({needs_mass ? weigh(z, pivot, best, weights) : 0, count, unordered(least_above),
                   unordered(best_below)});
    });
    split.best_below = larger(split.best_below, passed_over);
    return split;
  }

  LQCD_INLINE Draw draw(float floor, float best) {
    Draw draw;
    float odds = 0;  // a little under exp(draw.score)
    visit(floor, [&](LiveTile&, int32_t start, const float* z) __attribute__((always_inline)) {
      float weights[kChunk], uniforms[kChunk];
      draw.mass += weigh(z, floor, best, weights);
      int32_t count = 0;
      for (int32_t i = 0; i < kChunk; ++i) count += weights[i] > 0;
      const bool dense = count > kChunk / 4;
      if (dense) {
        const Noise noise = rule.noise;
        for (int32_t i = 0; i < kChunk; ++i) uniforms[i] = noise.uniform(start + i);
      }
      for (int32_t i = 0; i < kChunk; ++i) {
        if (!dense && weights[i] == 0) continue;
        // The noise is at most -log(uniform), so nearly every token loses without a logarithm being taken.
        const float uniform = dense ? uniforms[i] : rule.noise.uniform(start + i);
        if (weights[i] <= uniform * odds) continue;
        const float log_weight = rule.log_weight(z[i], best);
        draw.merge({0, log_weight + gumbel(uniform), log_weight, start + i});
        odds = 0.999f * expf(draw.score);
      }
    });
    return draw;
  }

  // Writes the row's z, and returns whether it is valid.
  LQCD_INLINE bool write_contrast(float* out) {
    int32_t invalid = 0;
    std::fill_n(out, vocabulary_, -kInfinity);
    visit(-FLT_MAX, [&](LiveTile&, int32_t start, const float* z) __attribute__((always_inline)) {
      for (int32_t i = 0; i < kChunk; ++i) invalid |= z[i] == kInfinity;
      std::copy_n(z, std::min(kChunk, vocabulary_ - start), out + start);
    });
    return !invalid;
  }

  LQCD_INLINE const Shortlist& shortlist() const { return list_; }

 private:
  LQCD_INLINE Survey survey_listed_tokens() {
    // A loop of its own has all the cache misses in flight at once.
    for (int32_t i = 0; i < listed_; ++i) list_.z[i] = logit_at(call_.leading, row_, list_.tokens[i]);
    Survey survey;
    for (int32_t i = 0; i < listed_; ++i) {
      const float z = list_.z[i] = rule.contrast(neutral_[list_.tokens[i]], list_.z[i]);
      survey.merge({1, list_.tokens[i], z, z});
    }
    return survey;
  }

  // Integers that sort like the floats they stand for; their minimum and maximum vectorize.
  static LQCD_INLINE int32_t ordered(float value) { return flip_negative(bit_cast<int32_t>(value)); }
  static LQCD_INLINE float unordered(int32_t key) { return bit_cast<float>(flip_negative(key)); }

  // The first place in a chunk past `after` whose z reaches the floor. A search with a branch mispredicts.
  static LQCD_INLINE int32_t next_reaching(const float* z, int32_t after, float floor) {
    uint32_t first = kChunk;
    for (int32_t i = 0; i < kChunk; ++i) {
      const uint32_t place = i | -((z[i] < floor) | (i <= after));
      first = place < first ? place : first;
    }
    return first;
  }

  // Fills in each token's unnormalized probability, zero under the floor, and returns the sum.
  LQCD_INLINE float weigh(const float* z, float floor, float best, float* weights) const {
    for (int32_t i = 0; i < kChunk; ++i) {
      weights[i] = exp_of_nonpositive(z[i] >= floor ? rule.log_weight(z[i], best) : -kInfinity);
    }
    // Sixteen running sums in a fixed order: the result is the same on every instruction set.
    float sums[16] = {}, total = 0;
    for (int32_t i = 0; i < kChunk; i += 16) {
      for (int32_t lane = 0; lane < 16; ++lane) sums[lane] += weights[i + lane];
    }
    for (const float sum : sums) total += sum;
    return total;
  }

  // Calls function(tile, start, z) for each chunk that may reach the floor; z is -inf outside the head. Returns the
  // best z of the tiles that it passed over.
  template <class Function>
  LQCD_INLINE float visit(float floor, Function function) {
    float passed_over = -kInfinity;
    for (LiveTile* tile = tiles_; tile < tiles_ + tile_count_; ++tile) {
      if (tile->best < floor) {
        passed_over = larger(passed_over, tile->best);
        continue;
      }
      for (int32_t start = tile->start; start < std::min(vocabulary_, tile->start + kTile); start += kChunk) {
        float z[kChunk];
        if (contrast_chunk(start, z)) function(*tile, start, z);
      }
    }
    return passed_over;
  }

  // False if the chunk holds no token of the head, in which case the leading logits are not read.
  LQCD_INLINE bool contrast_chunk(int32_t start, float* z) const {
    const int32_t count = std::min(kChunk, vocabulary_ - start);
    const float cutoff = cutoff_;
    float neutral[kChunk], leading[kChunk];
    decode_run<kChunk>(neutral_, start, count, neutral);
    int32_t members = 0;
    for (int32_t i = 0; i < kChunk; ++i) members += neutral[i] >= cutoff;
    if (!members) return false;
    if (call_.leading.dtype == Dtype::kFloat32) {
      decode_run<kChunk>(Row<Float32>(call_.leading, row_), start, count, leading);
    } else if (call_.leading.dtype == Dtype::kFloat16) {
      decode_run<kChunk>(Row<Float16>(call_.leading, row_), start, count, leading);
    } else {
      decode_run<kChunk>(Row<Bfloat16>(call_.leading, row_), start, count, leading);
    }
    const Rule local = rule;
    for (int32_t i = 0; i < kChunk; ++i) {
      const float contrast = local.contrast(neutral[i], leading[i]);
      z[i] = neutral[i] >= cutoff ? contrast : -kInfinity;
    }
    return true;
  }

  const Call& call_;
  const int64_t row_;
  const Row<Format> neutral_;
  const int32_t vocabulary_;
  float* const span_peaks_;
  LiveTile* const tiles_;
  int32_t listed_ = 0, tile_count_ = 0;
  float cutoff_ = 0;
  Shortlist list_;
};

}  // namespace lqcd
