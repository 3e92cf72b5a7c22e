// Finds a row's head: reads the neutral logits once for each span's maximum, then narrows the spans that reach the
// cutoff down to tiles, and those down to tokens.
#pragma once

#include <algorithm>

#include "../formats.h"
#include "../select.h"
#include "peaks.h"

namespace lqcd {

constexpr int32_t kSpan = 2048, kTile = 512, kGroup = 64;

// Fills `out` with kSize logits, of which those past `count` are -inf.
template <int32_t kSize, class Format>
LQCD_INLINE void decode_run(Row<Format> row, int32_t start, int32_t count, float* out) {
  if (row.stride == 1 && count == kSize) {
    for (int32_t i = 0; i < kSize; ++i) out[i] = Format::decode(row.data[int64_t{start} + i]);
  } else {
    for (int32_t i = 0; i < kSize; ++i) out[i] = i < count ? row[start + i] : -kInfinity;
  }
}

// A tile that holds a token of the head. `best` bounds its z from above, and a survey makes it exact.
struct LiveTile {
  int32_t start;
  float best;
};

// kBytes is the width of the instruction set's vectors.
template <class Format, int kBytes>
struct ScannedRow {
  const Row<Format> neutral;
  const int32_t vocabulary;
  float* const span_peaks;

  // The one pass over the vocabulary. Returns the largest logit, or NaN if there is one.
  LQCD_INLINE float scan() const {
    float peak = -kInfinity;
    for (int32_t start = 0; start < vocabulary; start += kSpan) {
      const float best = span_peaks[start / kSpan] = peak_from<kSpan>(start);
      if (best != best) return best;
      peak = larger(peak, best);
    }
    return peak;
  }

  // Returns how many there are.
  LQCD_INLINE int32_t list_tiles(float cutoff, LiveTile* tiles) const {
    int32_t count = 0;
    for (int32_t span = 0; span < vocabulary; span += kSpan) {
      if (span_peaks[span / kSpan] < cutoff) continue;
      for (int32_t start = span; start < std::min(vocabulary, span + kSpan); start += kTile) {
        tiles[count] = {start, kInfinity};
        count += peak_from<kTile>(start) >= cutoff;  // a branch would mispredict
      }
    }
    return count;
  }

  // Returns how many there are, or 0 if they do not fit in a shortlist.
  LQCD_INLINE int32_t list_tokens(float cutoff, const LiveTile* tiles, int32_t tile_count, int32_t* tokens) const {
    if (tile_count > Shortlist::kCapacity) return 0;
    int32_t count = 0;
    for (const LiveTile* tile = tiles; tile < tiles + tile_count; ++tile) {
      for (uint32_t groups = live_groups(tile->start, cutoff); groups; groups &= groups - 1) {
        const int32_t start = tile->start + __builtin_ctz(groups) * kGroup;
        for (uint64_t members = live_tokens(start, cutoff); members; members &= members - 1) {
          if (count == Shortlist::kCapacity) return 0;
          tokens[count++] = start + __builtin_ctzll(members);
        }
      }
    }
    return count;
  }

 private:
  template <int32_t kCount>
  LQCD_INLINE float peak_from(int32_t start) const {
    const int32_t count = std::min(kCount, vocabulary - start);
    const auto* data = neutral.data + start * neutral.stride;
    if (neutral.stride != 1) return peak_of<Format>(data, neutral.stride, count);
    return count < kCount ? peak_of<Format>(data, 1, count) : peak_of_run<Format, kBytes, kCount>(data);
  }

  // A bit for each group of a tile that reaches the cutoff.
  LQCD_INLINE uint32_t live_groups(int32_t tile, float cutoff) const {
    const int32_t count = (std::min(kTile, vocabulary - tile) + kGroup - 1) / kGroup;
    uint32_t groups = 0;
#pragma GCC unroll 1
    for (int32_t i = 0; i < count; ++i) groups |= uint32_t{peak_from<kGroup>(tile + i * kGroup) >= cutoff} << i;
    return groups;
  }

  // The same for each token of a group, in two halves, so that the lanes stay as narrow as a float.
  LQCD_INLINE uint64_t live_tokens(int32_t group, float cutoff) const {
    float logits[kGroup];
    decode_run<kGroup>(neutral, group, std::min(kGroup, vocabulary - group), logits);
    uint32_t low = 0, high = 0;
#pragma GCC unroll 1
    for (int32_t i = 0; i < 32; ++i) {
      low |= uint32_t{logits[i] >= cutoff} << i;
      high |= uint32_t{logits[32 + i] >= cutoff} << i;
    }
    return low | uint64_t{high} << 32;
  }
};

}  // namespace lqcd
