// Sums of floats that do not depend on the order of their terms. blockIdx.y is the series.
#include "sums.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
find_largest(const double* __restrict__ values, int n_rows, i64* largest) {
  values += i64(blockIdx.y) * n_rows;
  i64 top[1] = {};
#pragma unroll 4
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid())
    top[0] = max(top[0], magnitude_bits(values[row]));
  if (const i64 total = block_total<1>(top)) atomicMax((u64*)largest + blockIdx.y, u64(total));
}

// Accumulates into `totals`. Any `guessed_totals` were summed under the exponents in `guesses`, and
// spare the pass over the rows where those were right. See `survey` in gradients.cu.
extern "C" __global__ void __launch_bounds__(THREADS)
sum_fixed_point(const double* __restrict__ values, int n_rows, const i64* __restrict__ largest,
                const int2* __restrict__ guesses, const i64* __restrict__ guessed_totals,
                i64* totals, int absolute) {
  const int series = blockIdx.y, limb = 2 * series + threadIdx.x;
  const int exponent = exponent_of(largest[series]);
  if (exponent > 1023) return;
  if (guesses && guesses[series].x == exponent) {
    if (blockIdx.x == 0 && threadIdx.x < 2) totals[limb] += guessed_totals[limb];
    return;
  }
  values += i64(series) * n_rows;
  i64 limbs[2] = {};
#pragma unroll 4
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid())
    add_limbs(limbs, values[row], exponent, absolute);
  if (const i64 total = block_total<0>(limbs)) atomic_add(totals + limb, total);
}
