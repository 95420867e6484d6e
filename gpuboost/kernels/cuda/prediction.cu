// Trees over 7-bit bins. Grids are (rows, output, stretch of trees). With one stretch, a kernel
// accumulates into `scores`. Small batches make each block of trees a stretch, and overwrite
// `block_sums` for `add_tree_blocks`.
// Options: DEPTH is the deepest oblivious tree's. Others are padded with tests that send all left.

constexpr int THREADS = 128;
constexpr u32 EACH_BYTE = 0x01010101u;

#define SUM_PARAMETERS                                                                   \
  int n_rows, int first_tree, int end_tree, double* __restrict__ scores, i64 score_stride, \
      i64 first_row, double* __restrict__ block_sums
#define SUM_ARGUMENTS n_rows, first_tree, end_tree, scores, score_stride, first_row, block_sums

// Sums ROWS consecutive rows from `row` in the fixed order. `add_tree(tree, sums)` adds one tree.
template <int ROWS, class AddTree>
__device__ inline void sum_trees(int row, SUM_PARAMETERS, AddTree add_tree) {
  double* out = scores + blockIdx.y * score_stride + first_row + row;
  if (block_sums) {
    out = block_sums + (i64(blockIdx.z) * gridDim.y + blockIdx.y) * n_rows + row;
    first_tree += blockIdx.z * TREE_BLOCK;
    end_tree = min(end_tree, first_tree + TREE_BLOCK);
  }
  double total[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; r++) total[r] = !block_sums && row + r < n_rows ? out[r] : 0;
  for (int block = first_tree; block < end_tree; block += TREE_BLOCK) {
    double sums[ROWS] = {};
    for (int tree = block; tree < min(end_tree, block + TREE_BLOCK); tree++) add_tree(tree, sums);
#pragma unroll
    for (int r = 0; r < ROWS; r++) total[r] += sums[r];
  }
#pragma unroll
  for (int r = 0; r < ROWS; r++)
    if (row + r < n_rows) out[r] = total[r];
}

// Sets the top bit of each byte whose row goes right: (bin - low) mod 128 > span. No sum reaches
// 256, so nothing carries into the next row's byte.
__device__ inline u32 goes_right(u32 bins, int low, int span) {
  return (bins + (128 - low) * EACH_BYTE & 127 * EACH_BYTE) + (127 - span) * EACH_BYTE;
}

// A few adds form four rows' leaf numbers at once, and then each row is one gather per tree.
extern "C" __global__ void __launch_bounds__(THREADS)
predict_oblivious(const u8* __restrict__ bins, i64 padded_rows, const int4* __restrict__ tests,
                  const i64* __restrict__ leaf_start, const double* __restrict__ leaf_values,
                  i64 n_values, SUM_PARAMETERS) {
  constexpr int ROWS = 8, WORDS = ROWS / 4;
  const int row = thread_in_grid() * ROWS;
  if (row >= n_rows) return;
  sum_trees<ROWS>(row, SUM_ARGUMENTS, [&](int tree, double* sums) {
    u32 leaves[2][WORDS] = {};  // the low and the high byte of each row's leaf
#pragma unroll
    for (int level = 0; level < DEPTH; level++) {
      const int4 test = tests[i64(tree) * DEPTH + level];
      const auto words = *(const Pack<u32, WORDS>*)(bins + row + test.x * padded_rows);
#pragma unroll
      for (int w = 0; w < WORDS; w++)
        leaves[level / 8][w] |=
            goes_right(words.item[w], test.y, test.z) >> (7 - level % 8) & EACH_BYTE << level % 8;
    }
    const double* values = leaf_values + blockIdx.y * n_values + leaf_start[tree];
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      const int shift = r % 4 * 8;
      sums[r] += values[(leaves[0][r / 4] >> shift & 255) | (leaves[1][r / 4] >> shift & 255) << 8];
    }
  });
}

// A thread walks four rows at once, so that their loads overlap. If the columns fit in shared
// memory, it keeps its own rows' bins there, where lanes on different columns do not collide.
extern "C" __global__ void __launch_bounds__(THREADS)
predict_nodes(const u8* __restrict__ bins, i64 padded_rows, int n_shared_columns,
              const uint2* __restrict__ nodes, const i64* __restrict__ root,
              const double* __restrict__ node_values, i64 n_values, SUM_PARAMETERS) {
  constexpr int ROWS = 4;
  extern __shared__ u32 tile[];
  const int row = thread_in_grid() * ROWS;
  if (row >= n_rows) return;
  for (int column = 0; column < n_shared_columns; column++)
    tile[column * THREADS + threadIdx.x] = *(const u32*)(bins + column * padded_rows + row);
  auto walk = [&](int tree, double* sums, auto bin_of) {
    const uint2* own_nodes = nodes + root[tree];
    const double* values = node_values + blockIdx.y * n_values + root[tree];
    u32 at[ROWS] = {};
    uint2 node[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) node[r] = own_nodes[0];
    for (bool will_move = node[0].y; will_move;) {
      will_move = false;
#pragma unroll
      for (int r = 0; r < ROWS; r++) {
        const u32 bin = bin_of(node[r].x >> 14, r);
        at[r] = node[r].y + ((bin - (node[r].x >> 7) & 127) > (node[r].x & 127));
        node[r] = own_nodes[at[r]];
        will_move |= node[r].y != at[r];
      }
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) sums[r] += values[at[r]];
  };
  auto sum_with = [&](auto bin_of) {
    sum_trees<ROWS>(row, SUM_ARGUMENTS, [&](int tree, double* sums) { walk(tree, sums, bin_of); });
  };
  const u8* own_tile = (const u8*)(tile + threadIdx.x);
  if (n_shared_columns)
    sum_with([&](u32 column, int r) { return own_tile[column * 4 * THREADS + r]; });
  else sum_with([&](u32 column, int r) { return bins[column * padded_rows + row + r]; });
}

// Grid: (rows, output). Accumulates into `scores`, in the order that one stretch would have.
extern "C" __global__ void __launch_bounds__(THREADS)
add_tree_blocks(const double* __restrict__ block_sums, int n_blocks, int n_rows,
                double* __restrict__ scores, i64 score_stride, i64 first_row) {
  const int row = thread_in_grid(), output = blockIdx.y;
  if (row >= n_rows) return;
  double& score = scores[output * score_stride + first_row + row];
  double total = score;
#pragma unroll 8
  for (int block = 0; block < n_blocks; block++)
    total += block_sums[(i64(block) * gridDim.y + output) * n_rows + row];
  score = total;
}
