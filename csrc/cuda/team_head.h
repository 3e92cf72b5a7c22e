// One row on a team of GPU threads. This file is portable C++; kernel.cu supplies the team.
//
// A Team has rank(), size(), reduce(summary) which is also a barrier, group_best(group) for this thread's scratch,
// shortlist(), claim_slot(survey) which counts up from zero, and finishers() with finishes().
#pragma once

#include "../formats.h"
#include "../select.h"

namespace lqcd {

// A thread's 16-byte vectors fall into kGroups interleaved groups, which are its loads in flight and play the part of
// tiles. One more group holds its loose tokens: those off either end of the aligned span, or all if the row is strided.
constexpr int32_t kGroups = 8;

struct alignas(16) Vector {
  uint32_t words[4];
};

LQCD_INLINE Vector load_vector(const Vector* address) {
#ifdef __CUDA_ARCH__
  return bit_cast<Vector>(__ldg(reinterpret_cast<const uint4*>(address)));
#else
  Vector vector;
  memcpy(&vector, address, sizeof vector);
  return vector;
#endif
}

LQCD_INLINE float larger_or_nan(float a, float b) {
#ifdef __CUDA_ARCH__
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a > b || a != a ? a : b;
#endif
}

struct Peak {
  float value = -kInfinity;
  LQCD_INLINE void merge(const Peak& other) { value = larger_or_nan(value, other.value); }
};

#ifdef __CUDA_ARCH__
#define LQCD_UNROLL _Pragma("unroll")
#define LQCD_ROLLED _Pragma("unroll 1")
#else
#define LQCD_UNROLL
#define LQCD_ROLLED
#endif

template <class Format, class Team>
class TeamHead : public TokenByToken<TeamHead<Format, Team>> {
  using Bits = typename Format::Bits;
  static constexpr int32_t kWidth = sizeof(Vector) / sizeof(Bits);

 public:
  const Rule rule;
  Team& team;

  LQCD_INLINE TeamHead(const Call& call, int64_t row, Team& team)
      : rule(call, row), team(team), call_(call), row_(row), neutral_(call.neutral, row) {
    const int32_t vocabulary = static_cast<int32_t>(call.vocabulary);
    const int32_t unaligned = static_cast<int32_t>(-reinterpret_cast<uintptr_t>(neutral_.data) % sizeof(Vector));
    lead_ = unaligned / static_cast<int32_t>(sizeof(Bits));
    vectors_ = neutral_.stride == 1 && vocabulary > lead_ ? (vocabulary - lead_) / kWidth : 0;
    loose_ = vocabulary - vectors_ * kWidth;
  }

  // The one pass over the vocabulary. Afterwards group_best bounds each group's z from above; a survey makes it exact.
  LQCD_INLINE bool locate() {
    float best[kGroups + 1];
    LQCD_UNROLL for (int32_t group = 0; group <= kGroups; ++group) best[group] = -kInfinity;
    for (int32_t first = team.rank(); first < vectors_; first += kGroups * team.size()) {
      Vector loaded[kGroups];
      LQCD_UNROLL for (int32_t group = 0; group < kGroups; ++group) {
        const int32_t index = first + group * team.size();
        loaded[group] = index < vectors_ ? vector_at(index) : padding();
      }
      LQCD_UNROLL for (int32_t group = 0; group < kGroups; ++group) {
        LQCD_UNROLL for (int32_t i = 0; i < kWidth; ++i) best[group] = larger_or_nan(best[group], at(loaded[group], i));
      }
    }
    for (int32_t index = team.rank(); index < loose_; index += team.size()) {
      best[kGroups] = larger_or_nan(best[kGroups], neutral_[loose_token(index)]);
    }
    Peak peak;
    LQCD_UNROLL for (int32_t group = 0; group <= kGroups; ++group) peak.merge({best[group]});
    peak = team.reduce(peak);
    cutoff_ = rule.cutoff(peak.value);
    LQCD_UNROLL for (int32_t group = 0; group <= kGroups; ++group) {
      team.group_best(group) = best[group] >= cutoff_ ? kInfinity : -kInfinity;
    }
    return rule.accepts(peak.value);
  }

  LQCD_INLINE Survey survey(float floor) {
    Survey survey;
    bool room = !rule.greedy && !call_.contrast;
    visit(floor, [&](int32_t token, float z) {
      survey.merge({1, token, z, z});
      if (!room) return;
      const int32_t slot = team.claim_slot(surveys_);
      room = slot < Shortlist::kCapacity;
      if (room) team.shortlist().tokens[slot] = token, team.shortlist().z[slot] = z;
    });
    ++surveys_;
    return team.reduce(survey);
  }

  template <class Function>
  LQCD_INLINE float visit(float floor, Function function) {
    float best_below = -kInfinity;
    LQCD_ROLLED for (int32_t group = 0; group <= kGroups; ++group) {
      float best = team.group_best(group);
      if (best < floor) {
        best_below = larger(best_below, best);
        continue;
      }
      best = -kInfinity;
      const bool loose = group == kGroups;
      const int32_t end = loose ? loose_ : vectors_, step = (loose ? 1 : kGroups) * team.size();
      LQCD_ROLLED for (int32_t index = team.rank() + group % kGroups * team.size(); index < end; index += step) {
        const int32_t first = loose ? loose_token(index) : lead_ + index * kWidth;
        uint32_t members = loose ? neutral_[first] >= cutoff_ : members_of(vector_at(index));
        LQCD_ROLLED for (int32_t token = first; members; ++token, members >>= 1) {
          if (!(members & 1)) continue;
          const float z = rule.contrast(neutral_[token], logit_at(call_.leading, row_, token));
          best = larger(best, z);
          if (z >= floor) {
            function(token, z);
          } else {
            best_below = larger(best_below, z);
          }
        }
      }
      team.group_best(group) = best;
    }
    return best_below;
  }

  LQCD_INLINE const Shortlist& shortlist() const { return team.shortlist(); }

 private:
  static LQCD_INLINE float at(const Vector& vector, int32_t i) {
    constexpr int32_t kPerWord = kWidth / 4;
    return Format::decode(static_cast<Bits>(vector.words[i / kPerWord] >> (i % kPerWord * 16)));
  }

  static LQCD_INLINE Vector padding() {
    constexpr uint32_t kWord = Format::kNegativeInfinity * (sizeof(Bits) == 2 ? 0x10001u : 1u);
    return {{kWord, kWord, kWord, kWord}};
  }

  LQCD_INLINE uint32_t members_of(const Vector& vector) const {
    uint32_t members = 0;
    LQCD_UNROLL for (int32_t i = 0; i < kWidth; ++i) members |= uint32_t{at(vector, i) >= cutoff_} << i;
    return members;
  }

  LQCD_INLINE Vector vector_at(int32_t index) const {
    return load_vector(reinterpret_cast<const Vector*>(neutral_.data + lead_) + index);
  }
  LQCD_INLINE int32_t loose_token(int32_t index) const { return index < lead_ ? index : index + vectors_ * kWidth; }

  const Call& call_;
  const int64_t row_;
  const Row<Format> neutral_;
  int32_t lead_, vectors_, loose_, surveys_ = 0;
  float cutoff_ = 0;
};

template <class Format, class Team>
LQCD_INLINE void run_row_on_team(const Call& call, int64_t row, Team& team) {
  TeamHead<Format, Team> head(call, row, team);
  bool valid = head.locate();
  if (call.contrast) {
    float* out = call.contrast + row * call.vocabulary;
    valid = valid && head.survey(-FLT_MAX).best < kInfinity;
    for (int32_t token = team.rank(); token < call.vocabulary; token += team.size()) {
      out[token] = valid ? -kInfinity : NAN;
    }
    team.reduce(Peak{});  // the fill must land before the head is written over it
    if (valid) head.visit(-FLT_MAX, [&](int32_t token, float z) { out[token] = z; });
  } else if (valid) {
    select_token(head, team.finishers(), team.finishes(), call, row);
  } else if (team.rank() == 0) {
    report(call, row, -1, NAN);
  }
}

}  // namespace lqcd
