// The fixed-point step of a series, from its largest magnitude and the sum of its magnitudes.

// The mean magnitude lands near 2^21 steps, so shared sums seldom wrap, and none is above 2^30.
__device__ inline int step_exponent(const i64* largest, const i64* totals, int series, int n_rows) {
  const i64 total = totals[2 * series];
  int finer = 0;
#pragma unroll
  for (int k = 0; k < 8; k++) finer += n_rows <= FEW_ROWS || total < i64(n_rows) << (30 - k);
  return exponent_of(largest[series]) - 21 - finer;
}

// The host reports a non-finite derivative when it next looks. Until then, no row takes part.
__device__ inline bool is_finite(const i64* largest, int output, int n_outputs) {
  return exponent_of(max(largest[output], largest[n_outputs + output])) <= 1023;
}

// A row's Hessian never rounds to 0, so a sum of 0 means no rows.
__device__ inline int2 to_fixed_point(double gradient, double hessian) {
  return make_int2(__double2int_rn(gradient), max(1, __double2int_rn(hessian)));
}
