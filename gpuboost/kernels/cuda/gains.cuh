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
  static constexpr int LEFT_PASSES = 1, RIGHT_PASSES = 2, IS_VETOED = 4;
  float gain;
  int findings;
  __device__ float net_gain(float gamma) const {
    return findings == LEFT_PASSES + RIGHT_PASSES ? gain - gamma : 0;
  }
};

// One plane of one node's histogram, in one column.
struct alignas(16) Node {
  longlong2 all;
  Rule rule;
  float value, cost;
  i64 floor;
  longlong2 before[BINS + 1];  // for each bin, the sum of those below it

  __device__ void describe(longlong2 sums, Rule its_rule, i64 its_floor) {
    const float curvature = float(sums.y) + its_rule.lambda;
    const float its_value = best_value(float(sums.x), curvature, its_rule);
    all = sums, rule = its_rule, floor = its_floor;
    value = its_value, cost = split_cost(its_value, curvature, its_rule);
  }

  __device__ void judge(Candidate candidate, float weight, bool counts_rows,
                        Verdict& verdict) const {
    const bool wraps = candidate.end > BINS;
    longlong2 left_sums = before[candidate.end - wraps * BINS] - before[candidate.low];
    if (wraps) left_sums = left_sums + all;
    const longlong2 right_sums = all - left_sums;
    const int passes = Verdict::LEFT_PASSES * (left_sums.y >= floor) |
                       Verdict::RIGHT_PASSES * (right_sums.y >= floor);
    const bool both_pass = passes == Verdict::LEFT_PASSES + Verdict::RIGHT_PASSES;
    if (counts_rows && !both_pass) verdict.findings |= Verdict::IS_VETOED;
    // An empty child passes no floor in any plane, and dividing its zero would take a slow path.
    if (counts_rows || (IS_PLAIN ? !both_pass : !left_sums.y || !right_sums.y)) return;
    const Child left = move_child(left_sums, value, rule);
    const Child right = move_child(right_sums, value, rule);
    verdict.gain += weight * (left.saving + right.saving - cost);
    verdict.findings |= passes;
    if (!IS_PLAIN && candidate.sign * (right.value - left.value) < 0)
      verdict.findings |= Verdict::IS_VETOED;
  }
};
