// From a row's head to its token: top-k, top-p and the draw, with no sort and no copy of the vocabulary.
//
// A Head makes passes over the tokens of the head, and every thread that shares the row gets the same summary:
//   Survey survey(floor)       of the tokens with z >= floor, which it also writes to the shortlist if they fit
//   Split split(pivot, best)   of the tokens on either side of the pivot
//   Draw draw(floor, best)     among the tokens with z >= floor
#pragma once

#include "rule.h"

namespace lqcd {

struct Survey {
  int32_t count = 0, best_token = 0;
  float best = -kInfinity, least = kInfinity;

  LQCD_INLINE void merge(const Survey& other) {
    if (other.best > best || (other.best == best && other.best_token < best_token)) {
      best = other.best;
      best_token = other.best_token;
    }
    least = smaller(least, other.least);
    count += other.count;
  }
};

// Masses are doubles, so that the order in which threads list tokens does not show in the result.
struct Split {
  double mass = 0;  // of the tokens at or above the pivot, like the next two
  int32_t count = 0;
  float least_above = kInfinity, best_below = -kInfinity;

  LQCD_INLINE void merge(const Split& other) {
    mass += other.mass;
    count += other.count;
    least_above = smaller(least_above, other.least_above);
    best_below = larger(best_below, other.best_below);
  }
};

// The Gumbel-max draw: the token with the highest log_weight + noise follows softmax(log_weight) exactly.
struct Draw {
  double mass = 0;
  float score = -kInfinity, log_weight = 0;
  int32_t token = 0;

  LQCD_INLINE void merge(const Draw& other) {
    if (other.score > score || (other.score == score && other.token < token)) {
      score = other.score;
      log_weight = other.log_weight;
      token = other.token;
    }
    mass += other.mass;
  }
};

struct Shortlist {
  static constexpr int32_t kCapacity = 128;
  int32_t tokens[kCapacity];
  float z[kCapacity];
};

// Gives split and draw to a Head that has visit(floor, function) and a team. visit calls function(token, z) for this
// thread's tokens, and returns the best z among those that it passed over for being under the floor.
template <class Head>
struct TokenByToken {
  LQCD_INLINE Split split(float pivot, float best) {
    Head& head = static_cast<Head&>(*this);
    Split split;
    const float best_below = head.visit(pivot, [&](int32_t, float z) {
      split.merge({expf(head.rule.log_weight(z, best)), 1, z, -kInfinity});
    });
    split.best_below = best_below;
    return head.team.reduce(split);
  }

  LQCD_INLINE Draw draw(float floor, float best) {
    Head& head = static_cast<Head&>(*this);
    Draw draw;
    head.visit(floor, [&](int32_t token, float z) {
      const float log_weight = head.rule.log_weight(z, best);
      draw.merge({expf(log_weight), log_weight + gumbel(head.rule.noise.uniform(token)), log_weight, token});
    });
    return head.team.reduce(draw);
  }
};

template <class Team>
struct ListedHead : TokenByToken<ListedHead<Team>> {
  const Rule& rule;
  const Shortlist& list;
  int32_t count;
  Team team;

  LQCD_INLINE ListedHead(const Rule& rule, const Shortlist& list, int32_t count, Team team)
      : rule(rule), list(list), count(count), team(team) {}

  template <class Function>
  LQCD_INLINE float visit(float floor, Function function) const {
    float best_below = -kInfinity;
    for (int32_t i = team.rank(); i < count; i += team.size()) {
      if (list.z[i] >= floor) {
        function(list.tokens[i], list.z[i]);
      } else {
        best_below = larger(best_below, list.z[i]);
      }
    }
    return best_below;
  }
};

// The team of a thread that works alone.
struct Solo {
  LQCD_INLINE int32_t rank() const { return 0; }
  LQCD_INLINE int32_t size() const { return 1; }
  template <class Summary>
  LQCD_INLINE Summary reduce(Summary summary) const {
    return summary;
  }
};

// The highest z such that the tokens at or above it reach `target`, by mass or by count; so ties all stay. It bisects
// between values that occur, and settles for a lower floor once that leaves at most `few` tokens.
template <class Head>
LQCD_INLINE float find_floor(Head& head, float low, float best, bool by_mass, double target, int32_t few) {
  for (float high = best; low < high;) {
    const float middle = 0.5f * low + 0.5f * high;
    const Split split = head.split(middle > low && middle < high ? middle : high, best);
    if ((by_mass ? split.mass : split.count) < target) {
      high = split.best_below;
    } else {
      low = split.least_above;
      if (split.count <= few) break;
    }
  }
  return low;
}

LQCD_INLINE void report(const Call& call, int64_t row, int64_t token, float logprob) {
  call.tokens[row] = token;
  if (call.logprobs) call.logprobs[row] = logprob;
}

template <class Head>
LQCD_INLINE void draw_from_nucleus(Head& head, float floor, float best, const Call& call, int64_t row) {
  if (head.rule.top_p < 1 && floor < best) {
    floor = find_floor(head, floor, best, true, head.rule.top_p * head.split(floor, best).mass, 0);
  }
  const Draw draw = head.draw(floor, best);
  if (head.team.rank() == 0) report(call, row, draw.token, draw.log_weight - logf(static_cast<float>(draw.mass)));
}

// `finishers` are the few threads that take over once the candidates fit in the shortlist; `finishes` is true on them.
template <class Head, class Team>
LQCD_INLINE void select_token(Head& head, Team finishers, bool finishes, const Call& call, int64_t row) {
  const Rule& rule = head.rule;
  Survey survey = head.survey(-FLT_MAX);
  const bool invalid = survey.best == kInfinity;
  if (invalid || rule.greedy || survey.count == 1) {
    if (head.team.rank() == 0) report(call, row, invalid ? -1 : survey.best_token, invalid ? NAN : 0.0f);
    return;
  }
  if (survey.count > Shortlist::kCapacity && survey.count > rule.top_k) {
    survey = head.survey(find_floor(head, survey.least, survey.best, false, rule.top_k, Shortlist::kCapacity));
  }
  if (survey.count > Shortlist::kCapacity) {
    draw_from_nucleus(head, survey.least, survey.best, call, row);
  } else if (finishes) {
    ListedHead<Team> listed(rule, head.shortlist(), survey.count, finishers);
    const float floor =
        survey.count > rule.top_k ? find_floor(listed, survey.least, survey.best, false, rule.top_k, 0) : survey.least;
    draw_from_nucleus(listed, floor, survey.best, call, row);
  }
}

}  // namespace lqcd
