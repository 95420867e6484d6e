// From histograms to a pass's splits, in one launch: a small round is mostly the wait between them.
// Options: POLICY is the growth policy. PER_THREAD is 1, or 2 if a column has more candidates than
// there are bins. IS_PLAIN means one plane and no monotone signs, which halves the instructions.
#include "choosing.cuh"
#include "gains.cuh"
#include "pieces.cuh"

static_assert(THREADS == BINS, "a thread per bin");

// This thread's bin plus all those below it. Scans that no barrier separates need a `side` each.
__device__ inline longlong2 running_sum(longlong2 sum, int n_bins, int side) {
  __shared__ longlong2 of_warp[2][WARPS];
  const int warp = threadIdx.x / WARP;
  const bool has_bins = warp * WARP < n_bins;
  if (has_bins) sum = make_longlong2(warp_scan(sum.x), warp_scan(sum.y));
  if (threadIdx.x % WARP == WARP - 1) of_warp[side][warp] = sum;
  __syncthreads();
  if (has_bins)
#pragma unroll
    for (int earlier = 0; earlier < WARPS - 1; earlier++)
      if (earlier < warp) sum = sum + of_warp[side][earlier];
  return sum;
}

// Raises `best` to the greatest of the block's keys.
__device__ inline void raise_key(u64* best, u64 key, int side) {
  __shared__ u64 of_warp[2][WARPS];
  key = warp_max(key);
  if (threadIdx.x % WARP == 0) of_warp[side][threadIdx.x / WARP] = key;
  __syncthreads();
  if (threadIdx.x) return;
  for (int warp = 1; warp < WARPS; warp++) key = max(key, of_warp[side][warp]);
  if (key) atomicMax(best, key);
}

// In the order of the children, as on the CPU, but with many loads in flight.
__device__ inline float add_stored_gains(float total, const float* gains, int n_children,
                                         i64 stride) {
  constexpr int IN_FLIGHT = 16;
  for (int first = 0; first < n_children; first += IN_FLIGHT) {
    float loaded[IN_FLIGHT];
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; k++)
      loaded[k] = first + k < n_children ? __ldcg(gains + (first + k) * stride) : 0;
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; k++) total += loaded[k];
  }
  return total;
}

// Grid: (the tree's column, share of the batch's pairs). A thread takes one bin, then one or two
// candidates. Workers' histograms come `merged`, and others in pieces. `kept` is
// [column][leaf][plane][bin] and holds running sums, so that a derived child is one subtraction.
//
// An oblivious tree sums each candidate's gain over the level. If several blocks share a column,
// they store `gains` as [child][column][candidate], and the last of them adds those up. Earlier
// batches leave their sum in `level_gains`. After a pass's last batch, the last block chooses.
extern "C" __global__ void __launch_bounds__(THREADS, 4)
find_splits(PIECE_PARAMETERS, const longlong2* __restrict__ merged, longlong2* __restrict__ kept,
            int max_kept, int n_searched,
            const int* __restrict__ n_bins, const int* __restrict__ n_candidates,
            const i8* __restrict__ candidate_sign, const i64* __restrict__ floors,
            const float* __restrict__ bounds, int first_pair, int n_pairs, int is_root, int is_last,
            int subtracts, int keeps, float* gains, float* level_gains, u32* column_blocks_done,
            u32* blocks_done, JUDGE_PARAMETERS, GROWTH_PARAMETERS, QUEUE_PARAMETERS,
            POLL_PARAMETERS) {
  __shared__ Node nodes[2];
  if (IS_PLAIN) n_planes = n_searched = 1, candidate_sign = nullptr;
  const Growth growth = GROWTH;
  const Judge& judge = growth.judge;
  const int place = blockIdx.x, column = tree_columns[place], bin = threadIdx.x;
  const int n_own_bins = n_bins[column], n_own = n_candidates[column];
  const int n_sides = is_root ? 1 : 2;
  if (!is_root) n_pairs = min(n_pairs, growth.first_split - growth.old_start - first_pair);
  if (bin < 2) nodes[bin].before[0] = make_longlong2(0, 0);

  Candidate candidates[PER_THREAD] = {};
  float level_gain[PER_THREAD] = {};
#pragma unroll
  for (int k = 0; k < PER_THREAD; k++) {
    const int number = k * THREADS + threadIdx.x, at = column * width + number;
    if (number >= width) continue;
    candidates[k] = {candidate_low[at], candidate_low[at] + candidate_span[at] + 1,
                     candidate_sign ? candidate_sign[at] : 0};
    if (POLICY == OBLIVIOUS && first_pair && number < n_own)
      level_gain[k] = level_gains[i64(place) * width + number];
  }
  const i64 gain_stride = i64(n_tree_columns) * width;
  auto best_key_of = [&](int leaf, auto gain_of) {
    u64 key = 0;
    if (judge.offers_column(leaf, place))
#pragma unroll
      for (int k = 0; k < PER_THREAD; k++)
        if (const int number = k * THREADS + threadIdx.x; number < n_own)
          key = max(key, judge.key_of(gain_of(k), leaf, place, number));
    return key;
  };
  const PieceReader reader(PIECE_ARGUMENTS, place);
  kept += i64(place) * max_kept * reader.stride + bin;
  const bool has_bin = bin < n_own_bins;

#pragma unroll 1
  for (int own_pair = blockIdx.y; own_pair < n_pairs; own_pair += gridDim.y) {
    const int pair = first_pair + own_pair, split = growth.old_start + pair;
    const int left = is_root || POLICY == OBLIVIOUS ? pair : split_parent[split];
    const int leaves[2] = {left, split + 1};
    const int built_side = subtracts ? growth.listings[pair].smaller_side(surplus, pair) : 0;
    const int n_built = subtracts ? 1 : n_sides;
    Verdict verdicts[2][PER_THREAD] = {};
#pragma unroll 1
    for (int plane = 0; plane < n_planes; plane++) {
      auto kept_sums = [&](int side) -> longlong2& {
        return kept[(side ? leaves[1] : leaves[0]) * reader.stride + plane * BINS];
      };
      const longlong2 parent = subtracts && has_bin ? kept_sums(0) : longlong2{};
      const float* own_rules = rules + plane * N_RULES;
      const float weight = own_rules[GAIN_WEIGHT];
      longlong2 sums[2] = {};
#pragma unroll 1
      for (int k = 0; k < n_built; k++) {
        const int segment = n_built * own_pair + k;
        const int2 found = reader.find(segment);
        const i64 histogram = i64(segment) * n_tree_columns + place;
        longlong2 own = {};
        if (has_bin && !merged) own = reader.take(segment, found, plane);
        else if (has_bin) own = merged[histogram * reader.stride + plane * BINS + bin];
        sums[1] = running_sum(own, n_own_bins, k);
        if (k == 0) sums[0] = sums[1];
      }
      if (subtracts && built_side) sums[0] = parent - sums[1];
      else if (subtracts) sums[1] = parent - sums[0];
#pragma unroll
      for (int side = 0; side < 2; side++) {
        if (side >= n_sides || !has_bin) continue;
        nodes[side].before[bin + 1] = sums[side];
        if (keeps) kept_sums(side) = sums[side];
        if (bin < n_own_bins - 1) continue;
        const float max_step = own_rules[MAX_STEP];
        Rule rule = {own_rules[LAMBDA], own_rules[ALPHA], -max_step, max_step};
        if (candidate_sign && !is_root) {
          const float* own = bounds + (i64(plane) * max_leaves + leaves[side]) * 2;
          rule.lower = own[0], rule.upper = own[1];
        }
        nodes[side].describe(sums[side], rule, floors[plane]);
      }
      __syncthreads();
#pragma unroll
      for (int k = 0; k < PER_THREAD; k++)
#pragma unroll
        for (int side = 0; side < 2; side++)
          if (k * THREADS + threadIdx.x < n_own && side < n_sides)
            nodes[side].judge(candidates[k], weight, plane == n_searched, verdicts[side][k]);
    }

#pragma unroll
    for (int side = 0; side < 2; side++) {
      if (side >= n_sides) continue;
      auto gain_of = [&](int k) { return verdicts[side][k].net_gain(rules[GAMMA]); };
      if constexpr (POLICY != OBLIVIOUS) {
        raise_key(best_key + leaves[side], best_key_of(leaves[side], gain_of), side);
        continue;
      }
      float* stored = gains + (2 * own_pair + side) * gain_stride + place * width + threadIdx.x;
#pragma unroll
      for (int k = 0; k < PER_THREAD; k++)
        if (gridDim.y == 1) level_gain[k] += gain_of(k);
        else if (k * THREADS + threadIdx.x < n_own) stored[k * THREADS] = gain_of(k);
    }
    if (place == 0 && threadIdx.x == 0) {
      if (is_root) leaf_stretch[0] = make_int2(0, padded_rows);
      else growth.divide_stretch(growth.listings[pair], leaves[0], leaves[1], built_side);
    }
  }

  if constexpr (POLICY == OBLIVIOUS) {
    if (gridDim.y > 1 && !is_last_block(column_blocks_done + place, gridDim.y)) return;
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) {
      if (k * THREADS + threadIdx.x >= n_own) continue;
      const i64 at = i64(place) * width + k * THREADS + threadIdx.x;
      if (gridDim.y > 1)
        level_gain[k] = add_stored_gains(level_gain[k], gains + at, 2 * n_pairs, gain_stride);
      if (!is_last) level_gains[at] = level_gain[k];
    }
    // Leaf 0 stands for the level in draws and interaction groups.
    if (is_last) raise_key(best_key, best_key_of(0, [&](int k) { return level_gain[k]; }), 0);
  }
  const int n_blocks = POLICY == OBLIVIOUS ? gridDim.x : gridDim.x * gridDim.y;
  if (!is_last || !is_last_block(blocks_done, n_blocks)) return;

  const Poll poll(POLL_ARGUMENTS, keeps && surplus, is_root);
  int n_made;
  if constexpr (POLICY == OBLIVIOUS) n_made = choose_level_split(growth);
  else if constexpr (POLICY == DEPTHWISE) n_made = choose_node_splits(growth, is_root);
  else n_made = choose_best_splits(growth, is_root, QUEUE_ARGUMENTS);
  growth.end_pass(n_made);
  if (keeps && surplus) poll.count(growth, n_made);
}
