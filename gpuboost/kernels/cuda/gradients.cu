// The start of a tree: sketching, row and column sampling, and fixed-point gradients.
// `derivatives` is every output's gradients, then every output's Hessians.
#include "draws.cuh"
#include "steps.cuh"
#include "sums.cuh"

// Overwrites `sketched`. With random signs, the sketch's gains are those of all the outputs on
// average, if their Hessians are alike. `scale` is 1 / sqrt(n_searched).
extern "C" __global__ void __launch_bounds__(THREADS)
sketch(const double* __restrict__ derivatives, int n_rows, int n_outputs, int n_searched,
       double scale, const u64* __restrict__ draw, double* __restrict__ sketched) {
  const u64 key = hash_of(*draw, SKETCH_DRAW);
  for (int row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    double gradients[MAX_SKETCH] = {}, hessian = 0;
#pragma unroll 4
    for (int output = 0; output < n_outputs; output++) {
      const double gradient = derivatives[i64(output) * n_rows + row];
      const u64 signs = hash_of(key, output);
#pragma unroll
      for (int k = 0; k < MAX_SKETCH; k++) gradients[k] += signs >> k & 1 ? -gradient : gradient;
      hessian += derivatives[i64(n_outputs + output) * n_rows + row];
    }
#pragma unroll
    for (int k = 0; k < MAX_SKETCH; k++)
      if (k < n_searched) {
        sketched[i64(k) * n_rows + row] = gradients[k] * scale;
        sketched[i64(n_searched + k) * n_rows + row] = hessian / n_outputs;
      }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
draw_columns(const u64* __restrict__ draw, int n_columns, int n_tree_columns, int* tree_columns) {
  if (const int place = thread_in_grid(); place < n_tree_columns)
    tree_columns[place] = shuffle(hash_of(*draw, TREE_DRAW), place, n_columns);
}

// Grid: (share of the rows, output). Raises `largest`. The sums need that, and the fixed point
// needs the sums, which would make three passes over the rows. But their exponents seldom change
// from one round to the next, so this pass does all three on a guess, and the later kernels redo
// only what was guessed wrong. A guess is (the largest's exponent, the step's) for each series.
extern "C" __global__ void __launch_bounds__(THREADS)
survey(const double* __restrict__ derivatives, int n_rows, i64 padded_rows, int headroom,
       const int2* __restrict__ next_guesses, int2* __restrict__ guesses, i64* largest,
       i64* guessed_totals, int2* __restrict__ gradients) {
  const int output = blockIdx.y, of_hessian = gridDim.y + output;
  const int2 guess[2] = {next_guesses[output], next_guesses[of_hessian]};
  if (thread_in_grid() == 0) guesses[output] = guess[0], guesses[of_hessian] = guess[1];
  const double* gradient = derivatives + i64(output) * n_rows;
  const double* hessian = derivatives + i64(of_hessian) * n_rows;
  gradients += output * padded_rows;
  i64 own[6] = {};  // two maxima, then two limbs of each series
#pragma unroll 4
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    const double g = gradient[row], h = hessian[row];
    own[0] = max(own[0], magnitude_bits(g)), own[1] = max(own[1], magnitude_bits(h));
    add_limbs(own + 2, g, guess[0].x, true), add_limbs(own + 4, h, guess[1].x, true);
    if (!headroom)  // sampled rows have weights that are not known yet
      gradients[row] = to_fixed_point(g * power_of_two(-guess[0].y), h * power_of_two(-guess[1].y));
  }
  const i64 total = block_total<2>(own);
  const int k = threadIdx.x;
  if (k < 2) atomicMax((u64*)largest + (k ? of_hessian : output), u64(total));
  else if (k < 6) atomic_add(guessed_totals + 2 * (k < 4 ? output : of_hessian) + k % 2, total);
}

// How many quarter octaves a row's largest gradient lies below the largest of all.
__device__ inline int bucket_of(const double* derivatives, const i64* largest, int n_searched,
                                int n_rows, int row) {
  i64 own = 0, top = 0;
  for (int output = 0; output < n_searched; output++) {
    own = max(own, __double_as_longlong(fabs(derivatives[i64(output) * n_rows + row])));
    top = max(top, largest[output]);
  }
  return min(int(top >> MAGNITUDE_SHIFT) - int(own >> MAGNITUDE_SHIFT), SAMPLING_BUCKETS - 1);
}

// Counts the rows in each bucket, then overwrites `chances` with each bucket's chance of being
// sampled. Leaves `bucket_rows` zeroed. See `plan_sampling` in cpu/gradients.py for the rules.
// Unless it `plans`, it only adds to `bucket_rows`, which can then be summed over workers.
extern "C" __global__ void __launch_bounds__(THREADS)
plan_sampling(const double* __restrict__ derivatives, const i64* __restrict__ largest,
              int n_searched, int n_rows, int n_all_rows, int plans, int sampling,
              double subsample, int* bucket_rows, u32* blocks_done, double* chances) {
  static_assert(SAMPLING_BUCKETS == THREADS, "a thread per bucket");
  __shared__ int counts[SAMPLING_BUCKETS];
  __shared__ u64 total[2];
  const int bucket = threadIdx.x;
  counts[bucket] = 0;
  __syncthreads();
  for (int row = thread_in_grid(); row < n_rows; row += threads_in_grid())
    atomicAdd(counts + bucket_of(derivatives, largest, n_searched, n_rows, row), 1);
  __syncthreads();
  if (counts[bucket]) atomicAdd(bucket_rows + bucket, counts[bucket]);
  if (!plans || !is_last_block(blocks_done, gridDim.x)) return;

  __shared__ i64 sizes[SAMPLING_BUCKETS];
  const int count = counts[bucket] = __ldcg(bucket_rows + bucket);
  bucket_rows[bucket] = 0;
  const i64 size = i64(8 - bucket % 4) << 27 >> min(bucket / 4, 62);
  if (bucket < 2) total[bucket] = 0;
  __syncthreads();
  atomicAdd(total, u64(size * count));
  __syncthreads();
  const double mean = double(total[0]) / n_all_rows;
  const i64 own = sizes[bucket] = i64(sqrt(double(size) * size + mean * mean)) + 1;
  __syncthreads();
  i64 rows_above = 0, size_from_here = 0;
  for (int other = 0; other < SAMPLING_BUCKETS; other++)
    if (other < bucket) rows_above += counts[other];
    else size_from_here += counts[other] * sizes[other];

  const double wanted = subsample * n_all_rows;
  double chance;
  if (sampling == GOSS) {
    const double top_share = fmin(fmax((wanted / 2 - rows_above) / max(count, 1), 0.0), 1.0);
    chance = top_share + (1 - top_share) * (subsample / (2 - subsample));
  } else {
    // The slope if exactly the buckets above are certain. The true slope is the greatest of these.
    const double slope = size_from_here ? (wanted - rows_above) / size_from_here : 0;
    if (slope > 0) atomicMax(total + 1, u64(__double_as_longlong(slope)));
    __syncthreads();
    chance = __longlong_as_double(total[1]) * own;
  }
  chances[bucket] = fmin(fmax(chance, subsample * LEAST_KEPT_SHARE), 1.0);
}

// Out of float32's safe range, a penalty is as good as zero or as infinity.
__device__ inline float to_rule(double value, int exponent) {
  const double scaled = ldexp(value, exponent);
  return scaled < MIN_GAIN ? 0.0f : float(fmin(scaled, 0x1p120));
}

// Grid: (share of the rows, output). A row that is not sampled gets (0, 0), and one that is gets
// its derivatives over its chance. One extra block restates the penalties in the new units, and
// makes the next round's guesses.
extern "C" __global__ void __launch_bounds__(THREADS)
quantize(const double* __restrict__ derivatives, int n_rows, i64 padded_rows, int n_all_rows,
         int counts_rows, const i64* __restrict__ row_numbers,
         const i64* __restrict__ largest, const i64* __restrict__ totals, int headroom,
         double subsample, const double* __restrict__ chances, const u64* __restrict__ draw,
         const double* __restrict__ noise, double reg_lambda, double reg_alpha, double gamma,
         double min_child_weight, i64 min_child_samples, double max_step,
         const int2* __restrict__ guesses, int2* next_guesses, i64* guessed_totals,
         int2* __restrict__ gradients, double* steps, float* rules, i64* floors,
         double* gain_step) {
  const int output = blockIdx.y, n_searched = gridDim.y;
  // The Hessian's step is also kept within 2^50 of lambda, so that lambda fits float32.
  auto exponents_of = [&](int its) {
    return make_int2(step_exponent(largest, totals, its, n_all_rows) + headroom,
                     max(step_exponent(largest, totals, n_searched + its, n_all_rows) + headroom,
                         exponent_of(__double_as_longlong(reg_lambda)) - 50));
  };
  const int2 step = exponents_of(output);

  if (blockIdx.x == gridDim.x - 1) {
    if (threadIdx.x) return;
    for (int k = 0; k < 2; k++) {
      const int series = k * n_searched + output;
      next_guesses[series] = make_int2(exponent_of(largest[series]), k ? step.y : step.x);
      guessed_totals[2 * series] = guessed_totals[2 * series + 1] = 0;
    }
    int gain_exponent = 2 * step.x - step.y;
    for (int other = 0; other < n_searched; other++)
      gain_exponent = max(gain_exponent, 2 * exponents_of(other).x - exponents_of(other).y);
    steps[2 * output] = power_of_two(step.x), steps[2 * output + 1] = power_of_two(step.y);
    float* rule = rules + output * N_RULES;
    rule[LAMBDA] = to_rule(reg_lambda, -step.y);
    rule[ALPHA] = to_rule(reg_alpha, -step.x);
    rule[MAX_STEP] = to_rule(max_step, step.y - step.x);
    rule[GAIN_WEIGHT] = to_rule(1.0, 2 * step.x - step.y - gain_exponent);
    floors[output] = i64(fmax(1.0, fmin(ceil(ldexp(min_child_weight, -step.y)), 0x1p62)));
    if (output) return;
    // Scores leave out the gain's factor of one half.
    *gain_step = ldexp(1.0, gain_exponent - 1);
    rule[GAMMA] = to_rule(gamma, 1 - gain_exponent);
    if (counts_rows) floors[n_searched] = min_child_samples;
    // A split of pure noise scores about sum(g^2) / sum(h).
    double null_score = 0;
    for (int other = 0; other < n_searched; other++) {
      const int of_hessian = n_searched + other;
      const double ratio = double(totals[2 * other + 1]) / max(1ll, totals[2 * of_hessian]);
      const int exponent = 2 * exponent_of(largest[other]) - exponent_of(largest[of_hessian]);
      null_score += ldexp(ratio, exponent + 1 - gain_exponent);
    }
    rule[NOISE] = to_rule(*noise * sqrt(null_score / n_searched), 0);
    return;
  }

  const double* gradient = derivatives + i64(output) * n_rows;
  const double* hessian = derivatives + i64(n_searched + output) * n_rows;
  const double gradient_scale = power_of_two(-step.x), hessian_scale = power_of_two(-step.y);
  const bool are_finite = is_finite(largest, output, n_searched);
  const bool was_guessed = guesses[output].y == step.x && guesses[n_searched + output].y == step.y;
  if (was_guessed && are_finite && !headroom) return;
  const u64 key = hash_of(*draw, ROW_DRAW);
  gradients += output * padded_rows;
#pragma unroll 4
  for (int row = thread_in_grid(); row < n_rows; row += threads_in_grid() - THREADS) {
    double g = gradient[row] * gradient_scale, h = hessian[row] * hessian_scale;
    bool is_kept = are_finite;
    if (headroom) {
      const double chance =
          chances ? chances[bucket_of(derivatives, largest, n_searched, n_rows, row)] : subsample;
      const double weight = 1 / chance;
      const i64 number = row_numbers ? row_numbers[row] : row;
      is_kept &= double(hash_of(key, number) >> 11) * 0x1p-53 < chance;
      g *= weight, h *= weight;
    }
    gradients[row] = is_kept ? to_fixed_point(g, h) : make_int2(0, 0);
  }
}
