// Exact sums of fixed-point gradients by node, column and bin.
#include "frontier.cuh"

constexpr int TILE_ROWS = 128;

// Bins by column -> the tree's columns by row, GROUP columns by TILE_ROWS rows at a time.
extern "C" __global__ void __launch_bounds__(256)
transpose_bins(const u8* __restrict__ bins, i64 padded_rows, const int* __restrict__ tree_columns,
               int n_tree_columns, int n_rows, u8* __restrict__ bins_by_row) {
  __shared__ u32 tile[GROUP][TILE_ROWS / 4 + 1];  // the spare word staggers the banks
  const int first_row = blockIdx.x * TILE_ROWS, first_column = blockIdx.y * GROUP;
  for (int at = threadIdx.x; at < GROUP * TILE_ROWS / 4; at += blockDim.x) {
    const int column = first_column + at / (TILE_ROWS / 4), word = at % (TILE_ROWS / 4);
    const int row = first_row + 4 * word;
    const bool is_inside = column < n_tree_columns && row < n_rows;
    tile[column % GROUP][word] =
        is_inside ? *(const u32*)(bins + tree_columns[column] * padded_rows + row) : 0;
  }
  __syncthreads();
  for (int at = threadIdx.x; at < TILE_ROWS * GROUP / 4; at += blockDim.x) {
    const int row = at / (GROUP / 4), column = at % (GROUP / 4) * 4;
    if (first_row + row >= n_rows) break;
    u32 word = 0;
    for (int k = 0; k < 4; k++) word |= (tile[column + k][row / 4] >> row % 4 * 8 & 255) << 8 * k;
    *(u32*)(bins_by_row + i64(first_row + row) * gridDim.y * GROUP + first_column + column) = word;
  }
}

constexpr int THREADS = 1024;
constexpr int CELLS = 2 * BINS * GROUP;
constexpr int ROWS_IN_FLIGHT = 2;     // per thread, to hide the latency of the gather
constexpr int ATOMICS_IN_FLIGHT = 4;  // columns added before their carries are looked at
constexpr int FLUSH_ROWS = 384;       // as many rows take as long as flushing the shared cells
constexpr int DIRECT_ROWS = 128;      // so few are quicker added straight to global memory

// Adds one row's pair to 16 columns. Shared cells are [bin][gradient, Hessian][column], so a
// cell's bank is its column. Two lanes share a row, and the 16 lane pairs of a warp visit their
// columns in different XOR-ed orders, so the warp's 32 atomics never share a bank.
__device__ inline void add_row(int* cells, i64* histogram, int n_columns, uint4 bins, int2 pair) {
  const int half = threadIdx.x % 2, twist = threadIdx.x / 2 % 16;
  if (twist & 4) bins = make_uint4(bins.y, bins.x, bins.w, bins.z);
  if (twist & 8) bins = make_uint4(bins.z, bins.w, bins.x, bins.y);
  const u32 words[4] = {bins.x, bins.y, bins.z, bins.w};
#pragma unroll
  for (int first = 0; first < 16; first += ATOMICS_IN_FLIGHT) {
    u32 offset[ATOMICS_IN_FLIGHT];  // in bytes: bin * 256 + column * 4
    int2 before[ATOMICS_IN_FLIGHT];
    bool any_wrapped = false;
#pragma unroll
    for (int k = 0; k < ATOMICS_IN_FLIGHT; k++) {
      const int visit = first + k, column = visit ^ twist;
      offset[k] = __byte_perm(words[visit / 4], (half * 16 + column) * 4, 0x5504 | column % 4 << 4);
      int* cell = (int*)((char*)cells + offset[k]);
      before[k] = make_int2(atomicAdd(cell, pair.x), atomicAdd(cell + GROUP, pair.y));
      any_wrapped |= wraps(before[k].x, pair.x) | (before[k].y > INT_LIMIT - pair.y);
    }
    if (!any_wrapped) continue;
#pragma unroll
    for (int k = 0; k < ATOMICS_IN_FLIGHT; k++) {
      const int column = (offset[k] & 255) / 4;
      if (column >= n_columns) continue;
      i64* sums = histogram + (column * BINS + (offset[k] >> 8)) * 2;
      if (wraps(before[k].x, pair.x)) atomic_add(sums, carry_of(pair.x));
      if (wraps(before[k].y, pair.y)) atomic_add(sums + 1, carry_of(pair.y));
    }
  }
}

// One plane of some listed rows, in one group of columns. Without a list, an entry is a row.
struct Entries {
  const int* listed_rows;
  const u8* bins;
  int row_bytes, n_columns;
  const int2* gradients;  // in the list's order, or null to count the rows

  __device__ int row_of(int entry) const {
    return listed_rows ? __ldg(listed_rows + entry) : entry;
  }
  __device__ int2 pair_of(int entry) const {
    return gradients ? __ldg(gradients + entry) : make_int2(0, 1);
  }

  __device__ void add_through(int* cells, i64* histogram, int begin, int end) const {
    constexpr int STRIDE = THREADS / 2;
    const u8* own_bins = bins + threadIdx.x % 2 * 16;
    int at = begin + threadIdx.x / 2, rows[ROWS_IN_FLIGHT];
#pragma unroll
    for (int r = 0; r < ROWS_IN_FLIGHT; r++) rows[r] = row_of(min(at + r * STRIDE, end - 1));
    for (; at < end; at += ROWS_IN_FLIGHT * STRIDE) {
      uint4 words[ROWS_IN_FLIGHT];
      int2 pairs[ROWS_IN_FLIGHT];
#pragma unroll
      for (int r = 0; r < ROWS_IN_FLIGHT; r++) {
        words[r] = __ldg((const uint4*)(own_bins + i64(rows[r]) * row_bytes));
        pairs[r] = pair_of(min(at + r * STRIDE, end - 1));
        rows[r] = row_of(min(at + (ROWS_IN_FLIGHT + r) * STRIDE, end - 1));  // for the next turn
      }
#pragma unroll
      for (int r = 0; r < ROWS_IN_FLIGHT; r++)
        if (at + r * STRIDE < end) add_row(cells, histogram, n_columns, words[r], pairs[r]);
    }
    __syncthreads();  // every row is in before the flush
    // A warp reads two bins of all the columns, which is a whole sector of each in global memory.
#pragma unroll
    for (int quad = threadIdx.x; quad < CELLS / 4; quad += THREADS) {
      const Pack<int, 4> sums = ((Pack<int, 4>*)cells)[quad];
      ((Pack<int, 4>*)cells)[quad] = {};
#pragma unroll
      for (int k = 0; k < 4; k++)
        if (const int column = quad % (GROUP / 4) * 4 + k; column < n_columns && sums.item[k])
          atomic_add(histogram + column * 2 * BINS + quad / (GROUP / 4), sums.item[k]);
    }
    __syncthreads();
  }

  __device__ void add_directly(i64* histogram, int begin, int end) const {
    constexpr int STRIDE = THREADS / (2 * GROUP), TURNS = DIRECT_ROWS / STRIDE;
    const int is_hessian = threadIdx.x % 2, column = threadIdx.x / 2 % GROUP;
    const int first = begin + threadIdx.x / (2 * GROUP);
    int bin[TURNS], term[TURNS];
#pragma unroll
    for (int k = 0; k < TURNS; k++) {
      const int entry = min(first + k * STRIDE, end - 1);
      bin[k] = __ldg(bins + i64(row_of(entry)) * row_bytes + column);
      term[k] = is_hessian ? pair_of(entry).y : pair_of(entry).x;
    }
#pragma unroll
    for (int k = 0; k < TURNS; k++)
      if (first + k * STRIDE < end && column < n_columns)
        atomic_add(histogram + (column * BINS + bin[k]) * 2 + is_hessian, term[k]);
  }
};

// Grid: (column group, share of the work, plane). Accumulates into `built`, which is
// [segment][plane][column][bin][gradient, Hessian]. The segments are the batch's listed children.
// Shared memory is all taken, so each warp works out the block's share for itself.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
build_histograms(const u8* __restrict__ bins_by_row, const int* __restrict__ listed_rows,
                 const int2* __restrict__ gradients, int n_rows, i64 padded_rows, int n_searched,
                 int n_tree_columns, const int* __restrict__ n_sampled,
                 const int* __restrict__ frontier_start, const int* __restrict__ n_splits,
                 const int4* __restrict__ listings, const int* __restrict__ surplus, int is_root,
                 int first_pair, int n_pairs, int subtracts, int min_share, i64* built) {
  extern __shared__ __align__(16) int cells[];
  const int lane = threadIdx.x % WARP, per_pair = subtracts || is_root ? 1 : 2;
  const int n_segments = n_pairs * per_pair;
  auto span_of = [&](int segment) {
    if (segment >= n_segments) return make_int2(0, 0);
    if (is_root) return make_int2(0, listed_rows ? *n_sampled : n_rows);
    const int pair = first_pair + segment / per_pair;
    const Listing listing = ((const Listing*)listings)[pair];
    const int side = subtracts ? smaller_side(surplus[pair]) : segment % 2;
    if (pair >= *n_splits - *frontier_start) return make_int2(0, 0);
    return side ? make_int2(listing.right_start, listing.end)
                : make_int2(listing.start, listing.left_end);
  };
  auto work_of = [&](int2 span) {
    const u32 size = span.y - span.x;
    return size + min(size, u32(DIRECT_ROWS)) * (FLUSH_ROWS / DIRECT_ROWS);
  };
  u32 own_work = 0;
#pragma unroll 4
  for (int segment = lane; segment < n_segments; segment += WARP)
    own_work += work_of(span_of(segment));
  for (int quad = threadIdx.x; quad < CELLS / 4; quad += THREADS) ((Pack<int, 4>*)cells)[quad] = {};
  const u32 all_work = warp_sum(own_work);
  const i64 share = max(u32(min_share), all_work / gridDim.y + 1);
  const i64 first = blockIdx.y * share, last = first + share;
  if (first >= all_work) return;
  __syncthreads();

  const int plane = blockIdx.z, first_column = blockIdx.x * GROUP;
  const Entries entries = {listed_rows, bins_by_row + first_column, int(gridDim.x * GROUP),
                           n_tree_columns - first_column,
                           plane < n_searched ? gradients + plane * padded_rows : nullptr};
  u32 work_before = 0;
  for (int chunk = 0; chunk < n_segments && work_before < last; chunk += WARP) {
    const int2 span = span_of(chunk + lane);
    const u32 work_through = work_before + warp_scan(work_of(span));
    auto entry_at = [&](i64 work) {  // a segment's rows are the last part of its work
      return span.y - int(min(max(work_through - work, 0ll), i64(span.y - span.x)));
    };
    const int own_begin = entry_at(first), own_end = entry_at(last);
    for (u32 todo = __ballot_sync(ALL_LANES, own_begin < own_end); todo; todo &= todo - 1) {
      const int its = __ffs(todo) - 1;
      const int begin = __shfl_sync(ALL_LANES, own_begin, its);
      const int end = __shfl_sync(ALL_LANES, own_end, its);
      const i64 column = (i64(chunk + its) * gridDim.z + plane) * n_tree_columns + first_column;
      i64* histogram = built + column * 2 * BINS;
      if (end - begin > DIRECT_ROWS) entries.add_through(cells, histogram, begin, end);
      else entries.add_directly(histogram, begin, end);
    }
    work_before = __shfl_sync(ALL_LANES, work_through, WARP - 1);
  }
}
