// The terms and block totals of sums that do not depend on their order.

constexpr int THREADS = 256, WARPS = THREADS / WARP;

// Magnitudes are ordered as their bits are, with infinity and NaN above every number.
__device__ inline i64 magnitude_bits(double value) {
  return __double_as_longlong(value) & 0x7fffffffffffffffll;
}

// Two limbs of 31 bits below 2^(exponent + 1). If `absolute`, the magnitude and its square instead.
__device__ inline void add_limbs(i64* limbs, double value, int exponent, bool absolute) {
  const double scaled = (absolute ? fabs(value) : value) * power_of_two(30 - exponent);
  const int high = int(scaled);
  limbs[0] += high;
  limbs[1] += absolute ? i64(high) * high >> 31 : int((scaled - high) * 2147483648.0);
}

// Thread k gets the block's total of `own[k]`: a maximum for the first N_MAXIMA, and else a sum.
template <int N_MAXIMA, int N>
__device__ inline i64 block_total(const i64 (&own)[N]) {
  __shared__ i64 of_warp[WARPS][N];
#pragma unroll
  for (int k = 0; k < N; k++) {
    const i64 total = k < N_MAXIMA ? warp_max(own[k]) : warp_sum(own[k]);
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP][k] = total;
  }
  __syncthreads();
  i64 total = 0;
  if (const int k = threadIdx.x; k < N)
    for (int warp = 0; warp < WARPS; warp++)
      total = k < N_MAXIMA ? max(total, of_warp[warp][k]) : total + of_warp[warp][k];
  return total;
}
