// The end of a round: sums by leaf, the leaves' values, and the new scores.
// Options: Leaf is u8 or u16.
#include "steps.cuh"

constexpr int THREADS = 256;
constexpr int SUM_THREADS = 1024, SHARED_CELLS = 4096;

// Grid: (share of the rows, plane). Accumulates into `leaf_sums`. Each leaf has `copies` shared
// cells, a power of two, so that lanes whose rows are in one leaf do not wait on each other. Any
// `gradients` are the derivatives in `steps`, and half as much to read if those are the right ones.
extern "C" __global__ void __launch_bounds__(SUM_THREADS)
sum_leaves(const Leaf* __restrict__ leaf, const double* __restrict__ derivatives,
           const int2* __restrict__ gradients, const double* __restrict__ steps, int n_rows,
           i64 padded_rows, int n_outputs, const i64* __restrict__ largest,
           const i64* __restrict__ totals, int n_all_rows, int max_leaves, int copies,
           i64* leaf_sums) {
  constexpr int IN_FLIGHT = 4;
  __shared__ int cells[2][SHARED_CELLS];
  const bool counts_rows = blockIdx.y == n_outputs;
  const int output = counts_rows ? 0 : blockIdx.y;
  const int gradient_step = step_exponent(largest, totals, output, n_all_rows);
  const int hessian_step = step_exponent(largest, totals, n_outputs + output, n_all_rows);
  const bool are_rounded = gradients && steps[2 * output + 1] == power_of_two(hessian_step);
  if (!is_finite(largest, output, n_outputs)) return;
  const int n_shared = min(max_leaves, SHARED_CELLS / copies), n_cells = n_shared * copies;
  for (int at = threadIdx.x; at < n_cells; at += SUM_THREADS) cells[0][at] = cells[1][at] = 0;
  __syncthreads();
  const double* gradient = derivatives + i64(output) * n_rows;
  const double* hessian = derivatives + i64(n_outputs + output) * n_rows;
  leaf_sums += i64(blockIdx.y) * max_leaves * 2;

  auto add_rows = [&](auto pair_of) {
    for (u32 first = thread_in_grid(); first < n_rows; first += IN_FLIGHT * threads_in_grid()) {
      int2 pairs[IN_FLIGHT];
      int leaves[IN_FLIGHT];
#pragma unroll
      for (int r = 0; r < IN_FLIGHT; r++) {
        const u32 row = min(first + r * threads_in_grid(), u32(n_rows - 1));
        pairs[r] = pair_of(row), leaves[r] = leaf[row];
      }
#pragma unroll
      for (int r = 0; r < IN_FLIGHT; r++) {
        if (first + r * threads_in_grid() >= n_rows) break;
        const int own = leaves[r], cell = own * copies + (threadIdx.x & copies - 1);
        for (int k = 0; k < 2; k++) {
          const int term = k ? pairs[r].y : pairs[r].x;
          if (own >= n_shared) atomic_add(leaf_sums + 2 * own + k, term);
          else if (wraps(atomicAdd(&cells[k][cell], term), term))
            atomic_add(leaf_sums + 2 * own + k, carry_of(term));
        }
      }
    }
  };
  if (counts_rows) add_rows([&](u32) { return make_int2(0, 1); });
  else if (are_rounded) add_rows([&](u32 row) { return gradients[output * padded_rows + row]; });
  else
    add_rows([&](u32 row) {
      return to_fixed_point(gradient[row] * power_of_two(-gradient_step),
                            hessian[row] * power_of_two(-hessian_step));
    });
  __syncthreads();
  for (int at = threadIdx.x; at < 2 * n_shared; at += SUM_THREADS) {
    i64 sum = 0;
#pragma unroll 8
    for (int copy = 0; copy < copies; copy++)  // staggered, to spread over the banks
      sum += cells[at % 2][at / 2 * copies + (copy + at & copies - 1)];
    if (sum) atomic_add(leaf_sums + at, sum);
  }
}

struct Sums {
  double gradient, hessian;
};
struct Range {
  double lower, value, upper;
};

// One block. Undoes the passes to find every node's sums, then redoes them to hand values and
// bounds down. The children of a blocked split keep their parent's value. Work that does not have
// to see all outputs of a split at once is spread over (split, output) pairs. Each step waits for
// the last one's results, so if `fits_shared`, it works on copies of the tables in shared memory.
extern "C" __global__ void __launch_bounds__(THREADS)
settle_leaves(const i64* __restrict__ leaf_sums, const i64* __restrict__ largest,
              const i64* __restrict__ totals, int n_all_rows, int n_outputs, int counts_rows,
              int max_leaves, int fits_shared, const int* __restrict__ n_passes,
              const int* pass_start, const int* split_parent, const int* split_rank,
              const int* __restrict__ split_column, const int* __restrict__ split_candidate,
              const i8* __restrict__ candidate_sign, int width, double reg_lambda, double reg_alpha,
              double min_child_weight, i64 min_child_samples, double max_step, double rate,
              int is_refit, const double* __restrict__ values, double* node_sums, double* left_sums,
              double* ranges, int* split_is_open, int* split_is_live, int* leaf_group,
              const double* __restrict__ steps, float* bounds, double* leaf_values,
              double* leaf_cover) {
  extern __shared__ double space[];
  const int n_planes = n_outputs + counts_rows, n_made_passes = *n_passes;
  int *const lasting_is_open = split_is_open, *const lasting_group = leaf_group;
  if (fits_shared) {
    node_sums = space, left_sums = node_sums + 2 * n_planes * max_leaves;
    ranges = left_sums + 2 * n_planes * max_leaves;
    int* tables = (int*)(ranges + 3 * n_outputs * max_leaves);
    auto table = [&](int number) { return tables + number * max_leaves; };
    for (int at = threadIdx.x; at < max_leaves; at += THREADS) {
      const int read[] = {pass_start[at], split_parent[at], split_rank[at], split_is_open[at],
                          leaf_group[at]};
#pragma unroll
      for (int k = 0; k < 5; k++) table(k)[at] = read[k];
    }
    pass_start = table(0), split_parent = table(1), split_rank = table(2);
    split_is_open = table(3), leaf_group = table(4), split_is_live = table(5);
    __syncthreads();
  }
  const int n_leaves = pass_start[n_made_passes] + 1;
  auto cell = [&](int plane, int leaf) { return plane * max_leaves + leaf; };
  auto node = [&](int plane, int leaf) -> Sums& { return ((Sums*)node_sums)[cell(plane, leaf)]; };
  auto left_of = [&](int plane, int split) -> Sums& {
    return ((Sums*)left_sums)[cell(plane, split)];
  };
  auto range = [&](int output, int leaf) -> Range& { return ((Range*)ranges)[cell(output, leaf)]; };
  auto for_each = [&](int first, int end, int n_inner, auto work) {
#pragma unroll 1
    for (int at = threadIdx.x; at < (end - first) * n_inner; at += THREADS) {
      const int inner = n_inner == 1 ? 0 : at / (end - first);
      work(first + at - inner * (end - first), inner);
    }
    __syncthreads();
  };
  if (values) reg_lambda = reg_alpha = 0;
  auto best_value = [&](Sums sums, Range within) {
    const double shrunk = sums.gradient - fmin(fmax(sums.gradient, -reg_alpha), reg_alpha);
    const double value = sums.hessian > 0 ? -shrunk / (sums.hessian + reg_lambda) : 0;
    return fmin(fmax(value, within.lower), within.upper);
  };

  for_each(0, n_leaves, n_planes, [&](int leaf, int plane) {
    const i64* own = leaf_sums + 2 * cell(plane, leaf);
    Sums sums = {double(own[0]), double(own[1])};
    if (plane < n_outputs) {
      sums.gradient *= power_of_two(step_exponent(largest, totals, plane, n_all_rows));
      sums.hessian *= power_of_two(step_exponent(largest, totals, n_outputs + plane, n_all_rows));
      if (values) sums.gradient = -values[cell(plane, leaf_group[leaf])] * sums.hessian;
    }
    node(plane, leaf) = sums;
  });
  // On the way up, `leaf_group` says whether a leaf's subtree has an open split.
  for_each(0, n_leaves, 1, [&](int leaf, int) { leaf_group[leaf] = 0; });
  for (int pass = n_made_passes - 1; pass >= 0; pass--) {
    for_each(pass_start[pass], pass_start[pass + 1], 1, [&](int split, int) {
      const int left = split_parent[split], right = split + 1;
      bool is_open = split_rank[split];
      for (int side = 0; side < 2; side++) {
        const int child = side ? right : left;
        double heaviest = 0;
#pragma unroll 1
        for (int output = 0; output < n_outputs; output++)
          heaviest = fmax(heaviest, node(output, child).hessian);
        is_open &= heaviest > 0 && heaviest >= min_child_weight;
        if (counts_rows) is_open &= node(n_outputs, child).hessian >= min_child_samples;
      }
      if (!is_refit) split_is_open[split] = is_open;
      split_is_live[split] = leaf_group[left] |= split_is_open[split] | leaf_group[right];
    });
    for_each(pass_start[pass], pass_start[pass + 1], n_planes, [&](int split, int plane) {
      Sums &parent = node(plane, split_parent[split]), right = node(plane, split + 1);
      left_of(plane, split) = parent;
      parent.gradient += right.gradient, parent.hessian += right.hessian;
    });
  }

  auto set_cover = [&](int leaf, auto sums_of) {
    if (is_refit) return;
    double cover = 0;
#pragma unroll 1
    for (int output = 0; output < n_outputs; output++) cover += sums_of(output).hessian;
    leaf_cover[leaf] = cover;
  };
  if (threadIdx.x == 0) {
    leaf_group[0] = 0;
    set_cover(0, [&](int output) { return node(output, 0); });
  }
  for_each(0, 1, n_outputs, [&](int, int output) {
    range(output, 0) = {-max_step, best_value(node(output, 0), {-max_step, 0, max_step}), max_step};
  });
  for (int pass = 0; pass < n_made_passes; pass++)
    for_each(pass_start[pass], pass_start[pass + 1], n_outputs, [&](int split, int output) {
      const int left = split_parent[split], right = split + 1;
      const int sign =
          candidate_sign ? candidate_sign[split_column[split] * width + split_candidate[split]] : 0;
      Range sides[2] = {range(output, left), range(output, left)};
      const double left_value = best_value(left_of(output, split), sides[0]);
      const double right_value = best_value(node(output, right), sides[0]);
      if (split_is_open[split] && !(sign * (right_value - left_value) < 0))
        sides[0].value = left_value, sides[1].value = right_value;
      // Also under a blocked split, whose children may split later and could otherwise cross.
      const double middle = sides[0].value / 2 + sides[1].value / 2;
      if (sign > 0) sides[0].upper = sides[1].lower = middle;
      if (sign < 0) sides[1].upper = sides[0].lower = middle;
      range(output, left) = sides[0], range(output, right) = sides[1];
      if (output) return;
      leaf_group[right] = split_is_live[split] ? right : leaf_group[left];
      if (!split_rank[split]) return;
      set_cover(left, [&](int its) { return left_of(its, split); });
      set_cover(right, [&](int its) { return node(its, right); });
    });
  for_each(0, n_leaves, n_outputs, [&](int leaf, int output) {
    if (!output)
      lasting_is_open[leaf] = split_is_open[leaf], lasting_group[leaf] = leaf_group[leaf];
    const int at = cell(output, leaf);
    leaf_values[at] = rate * range(output, leaf).value;
    if (!candidate_sign) return;
    for (int k = 0; k < 2; k++) {
      const double bound = k ? range(output, leaf).upper : range(output, leaf).lower;
      const double scaled = bound / steps[2 * output] * steps[2 * output + 1];
      bounds[2 * at + k] =
          fabs(scaled) < MIN_GAIN ? 0.0f : float(fmin(fmax(scaled, -0x1p120), 0x1p120));
    }
  });
}

// Grid: (share of the rows, output). Accumulates into `scores`.
extern "C" __global__ void __launch_bounds__(THREADS)
add_leaves(const Leaf* __restrict__ leaf, const double* __restrict__ leaf_values, int max_leaves,
           int n_rows, double* __restrict__ scores) {
  scores += i64(blockIdx.y) * n_rows;
  leaf_values += blockIdx.y * max_leaves;
#pragma unroll 4
  for (int row = thread_in_grid(); row < n_rows; row += threads_in_grid())
    scores[row] += leaf_values[leaf[row]];
}
