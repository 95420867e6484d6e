// Rows never move. One streaming pass updates each row's leaf, and lists the rows of the children
// whose histograms are built from rows. A thread takes ROWS consecutive rows.
// Options: Leaf is u8 or u16, and POLICY is the growth policy.
#include "frontier.cuh"

constexpr int THREADS = 256, ROWS = 8;
constexpr int SHARED_SEGMENTS = 2048;  // with more than this, global atomics seldom collide
typedef Pack<Leaf, ROWS> Leaves;
typedef Pack<int2, ROWS> Pairs;

__device__ inline void move_rows(Leaves leaves, const Turns<ROWS>& turns, Leaf* leaf) {
#pragma unroll
  for (int r = 0; r < ROWS; r++)
    if (turns.goes_right[r]) leaves.item[r] = turns.right[r];
  *(Leaves*)leaf = leaves;
}

// `moved` gives each candidate's column of `bins`, where that is not the column that was searched.
extern "C" __global__ void __launch_bounds__(THREADS)
route(const u8* __restrict__ bins, i64 padded_rows, Leaf* __restrict__ leaf,
      const int2* __restrict__ leaf_step, const int* __restrict__ moved, int width,
      const int* __restrict__ split_candidate, int is_root) {
  const i64 row = i64(thread_in_grid()) * ROWS;
  if (row >= padded_rows) return;
  const Leaves leaves = is_root ? Leaves{} : *(const Leaves*)(leaf + row);
  auto column_of = [&](Step step) {
    if (!moved || !step.right) return step.column;
    return moved[step.column * width + split_candidate[step.right - 1]];
  };
  const auto turns = find_turns<POLICY == OBLIVIOUS>(leaves, (const Step*)leaf_step, bins + row,
                                                     padded_rows, column_of);
  move_rows(leaves, turns, leaf + row);
}

#define LIST_PARAMETERS                                                           \
  const int2* __restrict__ gradients, i64 padded_rows, int n_rows, int n_searched, \
      int* __restrict__ listed_rows, int2* __restrict__ listed_gradients
#define LIST_ARGUMENTS gradients, padded_rows, n_rows, n_searched, listed_rows, listed_gradients

// Appends the block's rows to their segments, in any order, each with its gradients so that the
// histogram kernel has only the bins to gather. `pairs` are the first output's. A row whose segment
// is -1, or that was not sampled, is left out. `reserve(segment, count)` returns where rows go.
template <class Reserve>
__device__ inline void list_rows(i64 row, int (&segment)[ROWS], Pairs pairs, int n_segments,
                                 Reserve reserve, LIST_PARAMETERS) {
  __shared__ int place[SHARED_SEGMENTS];  // first the block's count, then where its rows go
  const int n_shared = min(n_segments, SHARED_SEGMENTS);
  for (int its = threadIdx.x; its < n_shared; its += THREADS) place[its] = 0;
  __syncthreads();
  int at[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; r++) {
    if (row + r >= n_rows || !pairs.item[r].y) segment[r] = -1;
    if (u32(segment[r]) < SHARED_SEGMENTS) at[r] = atomicAdd(place + segment[r], 1);
  }
  __syncthreads();
  for (int its = threadIdx.x; its < n_shared; its += THREADS)
    if (const int count = place[its]) place[its] = reserve(its, count);
  __syncthreads();
  bool lists_any = false;
#pragma unroll
  for (int r = 0; r < ROWS; r++) {
    if (segment[r] < 0) continue;
    at[r] = segment[r] < SHARED_SEGMENTS ? at[r] + place[segment[r]] : reserve(segment[r], 1);
    listed_rows[at[r]] = row + r, listed_gradients[at[r]] = pairs.item[r];
    lists_any = true;
  }
  if (!lists_any) return;
  for (int output = 1; output < n_searched; output++) {
    pairs = *(const Pairs*)(gradients + output * padded_rows + row);
#pragma unroll
    for (int r = 0; r < ROWS; r++)
      if (segment[r] >= 0) listed_gradients[output * padded_rows + at[r]] = pairs.item[r];
  }
}

// Lists the root's rows, when only some were sampled.
extern "C" __global__ void __launch_bounds__(THREADS)
list_sample(int* n_sampled, LIST_PARAMETERS) {
  const i64 row = i64(thread_in_grid()) * ROWS;
  int segment[ROWS] = {};
  const Pairs pairs = row < n_rows ? *(const Pairs*)(gradients + row) : Pairs{};
  list_rows(row, segment, pairs, 1, [&](int, int count) { return atomicAdd(n_sampled, count); },
            LIST_ARGUMENTS);
}

// Lists both children of each split or, given a poll's `surplus`, only the smaller.
extern "C" __global__ void __launch_bounds__(THREADS, 4)
route_and_list(const u8* __restrict__ bins, Leaf* __restrict__ leaf,
               const int2* __restrict__ leaf_step, const int* __restrict__ frontier_start,
               const int* __restrict__ n_splits, const int* __restrict__ surplus, int is_root,
               int4* listings, LIST_PARAMETERS) {
  const i64 row = i64(thread_in_grid()) * ROWS;
  const int first_split = *frontier_start, n_pairs = *n_splits - first_split;
  int segment[ROWS] = {};
  Pairs pairs = {};
  if (row < padded_rows) {
    const Leaves leaves = is_root ? Leaves{} : *(const Leaves*)(leaf + row);
    // A leaf-wise pass often splits few of the rows, so it looks before it loads.
    if (POLICY != LEAFWISE) pairs = *(const Pairs*)(gradients + row);
    const auto turns = find_turns<POLICY == OBLIVIOUS>(leaves, (const Step*)leaf_step, bins + row,
                                                       padded_rows, searched_column);
    bool lists_any = false;
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      const int pair = max(0, turns.right[r] - 1 - first_split), side = turns.goes_right[r];
      const bool is_listed =
          turns.right[r] && (!surplus || side == polled_smaller_side(surplus, pair));
      segment[r] = is_listed ? 2 * pair + side : -1;
      lists_any |= is_listed;
    }
    if (POLICY == LEAFWISE && lists_any) pairs = *(const Pairs*)(gradients + row);
    move_rows(leaves, turns, leaf + row);
  }
  auto reserve = [&](int its, int count) {
    Listing& listing = ((Listing*)listings)[its / 2];
    return its % 2 ? atomicAdd(&listing.right_start, -count) - count
                   : atomicAdd(&listing.left_end, count);
  };
  list_rows(row, segment, pairs, 2 * n_pairs, reserve, LIST_ARGUMENTS);
}
