// The gain of a split. Each float operation here has a twin in cpu/scoring.py, in the same order
// and with no fused multiply-add, so both devices choose alike.

__device__ inline longlong2 operator+(longlong2 a, longlong2 b) {
  return make_longlong2(a.x + b.x, a.y + b.y);
}
__device__ inline longlong2 operator-(longlong2 a, longlong2 b) {
  return make_longlong2(a.x - b.x, a.y - b.y);
}

struct Rule {
  float lambda, alpha, lower, upper;
};

__device__ inline float best_value(float gradient, float curvature, Rule rule) {
  const float shrunk = gradient - fminf(fmaxf(gradient, -rule.alpha), rule.alpha);
  return fminf(fmaxf(-shrunk / curvature, rule.lower), rule.upper);
}

struct Child {
  float value, saving;
};

// `saving` is twice the loss that a child saves by leaving its parent's value for its own. The
// textbook form, a difference of G^2 / H terms, cancels in float32 wherever a node's mean is large.
__device__ inline Child move_child(longlong2 sums, float parent_value, Rule rule) {
  const float gradient = float(sums.x), curvature = float(sums.y) + rule.lambda;
  const float value = best_value(gradient, curvature, rule);
  return {value, (parent_value - value) * (2 * gradient + curvature * (value + parent_value)) +
                     2 * rule.alpha * (fabsf(parent_value) - fabsf(value))};
}

// What a split costs before either child moves: a second leaf pays the penalties again.
__device__ inline float split_cost(float value, float curvature, Rule rule) {
  return (rule.lambda + float(ROUNDING_CHARGE) * curvature) * value * value +
         2 * rule.alpha * fabsf(value);
}

struct Candidate {
  int low, end, sign;  // bins from `low` up to `end`, which may wrap around, go left
};

// One candidate in one node, over the planes seen so far. A child passes the Hessian floor if any
// output's sum does.
struct Verdict {
  float gain;
  bool left_passes, right_passes, is_vetoed;
  __device__ float net_gain(float gamma) const {
    return left_passes && right_passes && !is_vetoed ? gain - gamma : 0;
  }
};

// One plane of one node's histogram, in one column.
struct Node {
  const longlong2* before;  // for each bin, the sum of those below it
  longlong2 all;
  Rule rule;
  float weight;
  i64 floor;
  bool counts_rows;

  __device__ void judge(Candidate candidate, Verdict& verdict) const {
    const bool wraps = candidate.end > BINS;
    longlong2 left_sums = before[wraps ? candidate.end - BINS : candidate.end];
    left_sums = (wraps ? left_sums + all : left_sums) - before[candidate.low];
    const longlong2 right_sums = all - left_sums;
    if (counts_rows) {
      verdict.is_vetoed |= min(left_sums.y, right_sums.y) < floor;
      return;
    }
    const float curvature = float(all.y) + rule.lambda;
    const float value = best_value(float(all.x), curvature, rule);
    const Child left = move_child(left_sums, value, rule);
    const Child right = move_child(right_sums, value, rule);
    verdict.gain += weight * (left.saving + right.saving - split_cost(value, curvature, rule));
    verdict.left_passes |= left_sums.y >= floor;
    verdict.right_passes |= right_sums.y >= floor;
    verdict.is_vetoed |= candidate.sign * (right.value - left.value) < 0;
  }
};
