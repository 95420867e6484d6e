// The growth policies: which splits a pass takes. One block does this, after all the others.
#include "frontier.cuh"
#include "keys.cuh"

constexpr int THREADS = 256, WARPS = THREADS / WARP;

#define GROWTH_PARAMETERS                                                                       \
  const double* __restrict__ gain_step, const u8* __restrict__ candidate_low,                   \
      const u8* __restrict__ candidate_span, int* frontier_start, int* n_splits, int* n_passes, \
      int* pass_start, int* split_parent, int* split_column, int* split_candidate,              \
      int* split_rank, double* split_gain, u64* best_key, int2* leaf_step, int2* leaf_stretch,  \
      int4* listings, int* surplus
#define GROWTH                                                                                   \
  Growth{JUDGE, gain_step, candidate_low, candidate_span, *frontier_start, *n_splits,            \
         frontier_start, n_splits, n_passes, pass_start, split_parent, split_column,             \
         split_candidate, split_rank, split_gain, best_key, (Step*)leaf_step, leaf_stretch,      \
         (Listing*)listings, surplus}

// The nodes below split `s` are numbered 2s + 1 and 2s + 2, and the root is 0.
struct Growth {
  Judge judge;
  const double* gain_step;
  const u8 *candidate_low, *candidate_span;
  int old_start, first_split;  // of the pass that was just scored, and of the one being chosen
  int *frontier_start, *n_splits, *n_passes, *pass_start;
  int *split_parent, *split_column, *split_candidate, *split_rank;
  double* split_gain;
  u64* best_key;
  Step* leaf_step;
  int2* leaf_stretch;  // where the leaf's rows may be listed
  Listing* listings;
  int* surplus;

  __device__ int first_child(bool is_root) const { return is_root ? 0 : 2 * old_start + 1; }
  __device__ int n_children(bool is_root) const {
    return is_root ? 1 : 2 * (first_split - old_start);
  }
  __device__ int leaf_of(int node) const {
    return node % 2 ? split_parent[node / 2] : node / 2;
  }

  // Other blocks raised it, so this one's cache may be stale.
  __device__ u64 key_of(int leaf) const { return __ldcg(best_key + leaf); }

  // The child that was listed takes as much as it filled, and its sibling the rest.
  __device__ void divide_stretch(Listing listing, int left, int right, int listed_side) const {
    const int boundary = listed_side ? listing.right_start : listing.left_end;
    leaf_stretch[left] = make_int2(listing.start, boundary);
    leaf_stretch[right] = make_int2(boundary, listing.end);
  }

  __device__ void clear_frontier() const {
    for (int leaf = threadIdx.x; leaf <= first_split; leaf += THREADS) leaf_step[leaf] = Step{};
    __syncthreads();
  }

  __device__ void split_leaf(int leaf, int split, u64 key, float gain, int rank) const {
    const int column = judge.column_of(key), candidate = Judge::candidate_of(key);
    const int right = split + 1, at = column * judge.width + candidate;
    // Every load comes before the first store, so that they wait for memory together.
    const Step step = {column, candidate_low[at], candidate_span[at], u16(right)};
    const int2 stretch = __ldcg(leaf_stretch + leaf);
    const int depth = judge.leaf_depth[leaf] + 1;
    const u64 path = judge.leaf_path[leaf];
    split_gain[split] = gain * *gain_step;
    split_parent[split] = leaf, split_column[split] = column, split_candidate[split] = candidate;
    split_rank[split] = rank;
    leaf_step[leaf] = step, best_key[leaf] = 0;
    listings[split - first_split] = {stretch.x, stretch.x, stretch.y, stretch.y};
    judge.leaf_depth[leaf] = judge.leaf_depth[right] = depth;
    judge.leaf_path[leaf] = hash_of(path, 0), judge.leaf_path[right] = hash_of(path, 1);
    for (int word = 0; word < judge.n_words; word++) {
      const i64 owner = judge.candidate_owner[at];
      judge.leaf_barred[i64(right) * judge.n_words + word] =
          judge.leaf_barred[i64(leaf) * judge.n_words + word] |=
          ~judge.owner_groups[owner * judge.n_words + word];
    }
  }

  __device__ void end_pass(int n_made) const {
    if (threadIdx.x != THREADS - 1) return;  // the thread least likely to have split a leaf
    *frontier_start = first_split;
    if (n_made) pass_start[++*n_passes] = *n_splits = first_split + n_made;
  }
};

// For a block that walks a list THREADS items at a time: how many items before this thread's were
// chosen. Adds this step's count to `n_chosen`.
__device__ inline int count_before(bool is_chosen, int& n_chosen) {
  __shared__ int of_warp[WARPS];
  const u32 lanes = __ballot_sync(ALL_LANES, is_chosen);
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = __popc(lanes);
  __syncthreads();
  int before = n_chosen + __popc(lanes & (1u << threadIdx.x % WARP) - 1);
  for (int warp = 0; warp < WARPS; warp++) {
    if (warp < threadIdx.x / WARP) before += of_warp[warp];
    n_chosen += of_warp[warp];
  }
  __syncthreads();
  return before;
}

// Each policy returns how many splits it made. Oblivious: the level's winner splits every leaf.
__device__ inline int choose_level_split(const Growth& growth) {
  const u64 key = growth.key_of(0);
  const float gain = key ? growth.judge.gain_of(key, 0) : 0;
  growth.clear_frontier();  // and all have read leaf 0's state before it changes
  const int n_made = key ? growth.first_split + 1 : 0;
  for (int leaf = threadIdx.x; leaf < n_made; leaf += THREADS)
    growth.split_leaf(leaf, growth.first_split + leaf, key, gain, growth.first_split + leaf + 1);
  return n_made;
}

// Depth-wise: each child takes its own best split, if it has one.
__device__ inline int choose_node_splits(const Growth& growth, bool is_root) {
  const int n_children = growth.n_children(is_root);
  growth.clear_frontier();
  int n_made = 0;
  for (int first = 0; first < n_children; first += THREADS) {
    const int child = first + threadIdx.x;
    const int leaf = child < n_children ? growth.leaf_of(growth.first_child(is_root) + child) : -1;
    const u64 key = leaf < 0 ? 0 : growth.key_of(leaf);
    const int split = growth.first_split + count_before(key, n_made);
    if (key) growth.split_leaf(leaf, split, key, growth.judge.gain_of(key, leaf), split + 1);
  }
  return n_made;
}

#define QUEUE_PARAMETERS                                                                  \
  int max_depth, int max_leaves, int max_kept_splits, int batch_pairs, int* queue_length, \
      int* queue_node, float* queue_gain, int* queue_split, u64* priorities
#define QUEUE_ARGUMENTS                                                                       \
  max_depth, max_leaves, max_kept_splits, batch_pairs, queue_length, queue_node, queue_gain, \
      queue_split, priorities

// Leaf-wise. Merges the children's best splits into the queue, then makes those in it that are not
// made yet. `choose_best_splits` in cpu/choosing.py explains why that is exactly best-first.
__device__ inline int choose_best_splits(const Growth& growth, bool is_root, QUEUE_PARAMETERS) {
  static_assert(2 * MAX_BATCH_PAIRS <= THREADS, "a thread per child");
  __shared__ u64 child_priority[THREADS];
  __shared__ int child_gap[THREADS];  // the old entry that it goes before
  __shared__ int length, first_pending;
  int* split_rank = growth.split_rank;
  const int n_old = *queue_length, n_children = growth.n_children(is_root);
  // The two halves of each queue array swap roles with every pass.
  const int from = *growth.n_passes % 2 * max_kept_splits, to = max_kept_splits - from;
  auto priority_of = [&](float gain, int node) {
    const int birth = node ? 2 * split_rank[(node - 1) / 2] + (node - 1) % 2 : 0;
    return u64(__float_as_uint(gain)) << 32 | ~u32(birth);
  };
  if (threadIdx.x == 0) length = n_old, first_pending = max_kept_splits;
  for (int entry = threadIdx.x; entry < n_old; entry += THREADS)
    priorities[entry] = priority_of(queue_gain[from + entry], queue_node[from + entry]);
  growth.clear_frontier();
  if (!n_children) return 0;  // the tree was finished in an earlier pass

  const int child = threadIdx.x, node = growth.first_child(is_root) + child;
  const int leaf = child < n_children ? growth.leaf_of(node) : 0;
  const u64 key = child < n_children ? growth.key_of(leaf) : 0;
  const bool can_split = key && growth.judge.leaf_depth[leaf] < max_depth;
  const float gain = can_split ? growth.judge.gain_of(key, leaf) : 0;
  const u64 priority = child_priority[child] = can_split ? priority_of(gain, node) : 0;
  int gap = INT_LIMIT;
  if (can_split) {
    gap = node ? split_rank[(node - 1) / 2] : 0;
    while (gap < n_old && priorities[gap] > priority) gap++;
    atomicAdd(&length, 1);
  }
  child_gap[child] = gap;
  __syncthreads();

  auto put = [&](int place, int its_node, float its_gain, int its_split) {
    if (its_split) split_rank[its_split - 1] = place < max_kept_splits ? place + 1 : 0;
    if (place >= max_kept_splits) return;
    queue_node[to + place] = its_node, queue_gain[to + place] = its_gain;
    queue_split[to + place] = its_split;
    if (!its_split) atomicMin(&first_pending, place);
  };
  for (int entry = threadIdx.x; entry < n_old; entry += THREADS) {
    int place = entry;
    for (int other = 0; other < n_children; other++) place += child_gap[other] <= entry;
    put(place, queue_node[from + entry], queue_gain[from + entry], queue_split[from + entry]);
  }
  if (can_split) {
    int place = gap;
    for (int other = 0; other < n_children; other++)
      place += child_gap[other] < gap ||
               (child_gap[other] == gap && child_priority[other] > priority);
    put(place, node, gain, 0);
  }
  __syncthreads();

  const int n_entries = min(length, max_kept_splits);
  const int spare = max_leaves - 1 - growth.first_split - (max_kept_splits - first_pending);
  const int n_allowed = min(batch_pairs, spare + 1);
  int n_pending = 0;
  for (int first = 0; first < n_entries; first += THREADS) {
    const int entry = first + threadIdx.x;
    const bool is_pending = entry < n_entries && !queue_split[to + entry];
    const int number = count_before(is_pending, n_pending);
    if (!is_pending || number >= n_allowed) continue;
    const int its_leaf = growth.leaf_of(queue_node[to + entry]);
    const int split = growth.first_split + number;
    growth.split_leaf(its_leaf, split, growth.key_of(its_leaf), queue_gain[to + entry], entry + 1);
    queue_split[to + entry] = split + 1;
  }
  if (threadIdx.x == 0) *queue_length = n_entries;
  return min(n_pending, n_allowed);
}

// The rows' leaves come as one of two types, which spares this file a variant for each.
#define POLL_PARAMETERS                                           \
  const u8* __restrict__ bins, const u8* __restrict__ leaf_uint8, \
      const u16* __restrict__ leaf_uint16, i64 padded_rows
#define POLL_ARGUMENTS bins, leaf_uint8, leaf_uint16, padded_rows

// Finds each split's smaller child from evenly spread rows, so that routing can list that child in
// the same pass. A wrong guess costs time and changes no result. Hessians would be a worse guide:
// under a rare class, most rows have almost none.
struct Poll {
  static constexpr int ROWS = 4, PAIRS = 1024;
  const u8* own_bins;
  i64 column_stride;
  Pack<int, ROWS> leaves = {};

  // Made before the splits are chosen, so that its load is done by then.
  __device__ Poll(POLL_PARAMETERS, bool is_needed, bool is_root) : column_stride(padded_rows) {
    const i64 row = padded_rows / ROWS * threadIdx.x / THREADS * ROWS;
    own_bins = bins + row;
    if (is_needed && !is_root && padded_rows)
#pragma unroll
      for (int r = 0; r < ROWS; r++)
        leaves.item[r] = leaf_uint8 ? leaf_uint8[row + r] : leaf_uint16[row + r];
  }

  __device__ void count(const Growth& growth, int n_pairs) const {
    __shared__ int votes[2 * PAIRS];
    for (int at = threadIdx.x; at < 2 * min(n_pairs, PAIRS); at += THREADS) votes[at] = 0;
    __syncthreads();  // and every step is written
    if (column_stride) {
      const auto turns = find_turns<POLICY == OBLIVIOUS>(leaves, growth.leaf_step, own_bins,
                                                         column_stride, searched_column);
#pragma unroll
      for (int r = 0; r < ROWS; r++)
        if (const u32 pair = turns.right[r] - 1 - growth.first_split; pair < PAIRS)
          atomicAdd(votes + 2 * pair + turns.goes_right[r], 1);
    }
    __syncthreads();
    for (int pair = threadIdx.x; pair < n_pairs; pair += THREADS)
      growth.surplus[pair] = pair < PAIRS ? votes[2 * pair + 1] - votes[2 * pair] : 0;
  }
};
