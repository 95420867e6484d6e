// Exact sums of fixed-point gradients by node, column and bin.
// Options: GROUP_COLUMNS is GROUP, or half of it for a narrow table.
#include "frontier.cuh"
#include "pieces.cuh"

constexpr int TILE_ROWS = 128;

// Bins by column -> the tree's columns by row, a group of columns by TILE_ROWS rows at a time.
extern "C" __global__ void __launch_bounds__(256)
transpose_bins(const u8* __restrict__ bins, i64 padded_rows, const int* __restrict__ tree_columns,
               int n_tree_columns, int n_rows, u8* __restrict__ bins_by_row) {
  __shared__ u32 tile[GROUP_COLUMNS][TILE_ROWS / 4 + 1];  // the spare word staggers the banks
  const int first_row = blockIdx.x * TILE_ROWS, first_column = blockIdx.y * GROUP_COLUMNS;
  for (int at = threadIdx.x; at < GROUP_COLUMNS * TILE_ROWS / 4; at += blockDim.x) {
    const int column = first_column + at / (TILE_ROWS / 4), word = at % (TILE_ROWS / 4);
    const int row = first_row + 4 * word;
    const bool is_inside = column < n_tree_columns && row < n_rows;
    tile[column % GROUP_COLUMNS][word] =
        is_inside ? *(const u32*)(bins + tree_columns[column] * padded_rows + row) : 0;
  }
  __syncthreads();
  for (int at = threadIdx.x; at < TILE_ROWS * GROUP_COLUMNS / 4; at += blockDim.x) {
    const int row = at / (GROUP_COLUMNS / 4), column = at % (GROUP_COLUMNS / 4) * 4;
    if (first_row + row >= n_rows) break;
    u32 word = 0;
    for (int k = 0; k < 4; k++) word |= (tile[column + k][row / 4] >> row % 4 * 8 & 255) << 8 * k;
    const i64 row_start = i64(first_row + row) * gridDim.y * GROUP_COLUMNS;
    *(u32*)(bins_by_row + row_start + first_column + column) = word;
  }
}

constexpr int THREADS = 1024;
constexpr int CELLS = 2 * BINS * GROUP;
constexpr int LANE_COLUMNS = GROUP / 2, LANES_PER_ROW = GROUP_COLUMNS / LANE_COLUMNS;
constexpr int ATOMICS_IN_FLIGHT = 2;  // columns added before a look for carries. More would spill.
constexpr int PIECE_ROWS = 768;       // as many rows take as long as starting and storing a piece

// Where one segment's sums go, for one plane and one group of columns.
struct Target {
  int2 *piece, *carries;  // of the group's first column
  i64 piece_stride, carry_stride;
  int n_columns;

  // `sum` was about to have `term` added.
  __device__ void carry(int column, int bin, int2 sum, int2 term) const {
    if (column >= n_columns) return;
    int2* count = carries + column * carry_stride + bin;
    if (wraps(sum.x, term.x)) atomicAdd(&count->x, term.x < 0 ? -1 : 1);
    if (wraps(sum.y, term.y)) atomicAdd(&count->y, term.y < 0 ? -1 : 1);
  }
};

// Adds one row's pair to 16 columns. Shared cells are [bin][gradient, Hessian][column], so a
// cell's bank is its column. Odd lanes take the upper 16, and the 16 lane pairs of a warp visit
// their columns in different XOR-ed orders, so the warp's 32 atomics never share a bank. In a
// narrow table each lane has a row to itself, and the upper columns are a second copy of the lower.
__device__ inline void add_row(int* cells, const Target& target, uint4 bins, int2 pair) {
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
    for (int k = 0; k < ATOMICS_IN_FLIGHT; k++)
      if (wraps(before[k].x, pair.x) | (before[k].y > INT_LIMIT - pair.y))
        target.carry(offset[k] / 4 % GROUP_COLUMNS, offset[k] >> 8, before[k], pair);
  }
}

// Without `listed_rows`, an entry is a row. Without `gradients`, rows are counted. The next row is
// loaded while this one is added, and the number of the one after that.
__device__ inline void add_rows(int* cells, const Target& target, const int* listed_rows,
                                const u8* bins, int row_bytes, const int2* gradients, int begin,
                                int end) {
  constexpr int STRIDE = THREADS / LANES_PER_ROW;
  bins += threadIdx.x % LANES_PER_ROW * LANE_COLUMNS;
  auto row_at = [&](u32 entry) {
    return listed_rows && entry < end ? __ldg(listed_rows + entry) : entry;
  };
  uint4 words;
  int2 pair = make_int2(0, 1);
  auto load = [&](u32 entry, u32 row) {
    if (entry >= end) return;
    words = __ldg((const uint4*)(bins + u64(row) * u32(row_bytes)));
    if (gradients) pair = __ldg(gradients + entry);
  };
  u32 entry = begin + threadIdx.x / LANES_PER_ROW, next_row = row_at(entry + STRIDE);
  load(entry, row_at(entry));
#pragma unroll 1
  for (; entry < end; entry += STRIDE) {
    const uint4 own_words = words;
    const int2 own_pair = pair;
    load(entry + STRIDE, next_row);
    next_row = row_at(entry + 2 * STRIDE);
    add_row(cells, target, own_words, own_pair);
  }
}

// Stores the shared cells by column, and zeroes them. A lane pair fills a whole sector of a lower
// column and of an upper one. Its lanes read those in opposite orders, to keep to their own banks.
__device__ inline void store_piece(int* cells, const Target& target) {
  const int half = threadIdx.x % 2, column = threadIdx.x / 2 % LANE_COLUMNS;
#pragma unroll
  for (int bin = threadIdx.x / WARP * 4 + half * 2; bin < BINS; bin += THREADS / WARP * 4) {
    Pack<int2, 2> read[2];
#pragma unroll
    for (int k = 0; k < 4; k++) {
      int* cell = cells + (bin + k % 2) * 2 * GROUP + (k / 2 ^ half) * LANE_COLUMNS + column;
      read[k / 2].item[k % 2] = make_int2(cell[0], cell[GROUP]);
      cell[0] = cell[GROUP] = 0;
    }
    Pack<int2, 2> lower = half ? read[1] : read[0];
    const Pack<int2, 2> upper = half ? read[0] : read[1];
    auto store = [&](int its, Pack<int2, 2> sums) {
      if (its < target.n_columns)
        *(Pack<int2, 2>*)(target.piece + its * target.piece_stride + bin) = sums;
    };
    if (LANES_PER_ROW == 2) store(column + LANE_COLUMNS, upper);
    else
#pragma unroll
      for (int k = 0; k < 2; k++) {
        int2 &sum = lower.item[k], copy = upper.item[k];
        target.carry(column, bin + k, sum, copy);
        sum = make_int2(u32(sum.x) + copy.x, u32(sum.y) + copy.y);
      }
    store(column, lower);
  }
}

// Grid: (column group, share of the work, plane). The segments are the batch's listed children, and
// share `y` of segment `s` is piece `s + y`. Shared memory is all taken, so each warp works out the
// block's share for itself.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
build_histograms(const u8* __restrict__ bins_by_row, const int* __restrict__ listed_rows,
                 const int2* __restrict__ gradients, int n_rows, i64 padded_rows, int n_searched,
                 int n_tree_columns, const int* __restrict__ n_sampled,
                 const int* __restrict__ frontier_start, const int* __restrict__ n_splits,
                 const int4* __restrict__ listings, const int* __restrict__ surplus, int is_root,
                 int first_pair, int n_pairs, int subtracts, int min_share, PIECE_PARAMETERS) {
  extern __shared__ __align__(16) int cells[];
  const int lane = threadIdx.x % WARP, lists_both = !subtracts && !is_root;
  const int n_segments = n_pairs << lists_both;
  auto span_of = [&](int segment) {
    if (segment >= n_segments) return make_int2(0, 0);
    if (is_root) return make_int2(0, listed_rows ? *n_sampled : n_rows);
    const int pair = first_pair + (segment >> lists_both);
    const Listing listing = ((const Listing*)listings)[pair];
    const int side = subtracts ? listing.smaller_side(surplus, pair) : segment % 2;
    if (pair >= *n_splits - *frontier_start) return make_int2(0, 0);
    return side ? make_int2(listing.right_start, listing.end)
                : make_int2(listing.start, listing.left_end);
  };
  auto work_of = [&](int2 span) { return span.y > span.x ? span.y - span.x + u32(PIECE_ROWS) : 0; };
#pragma unroll
  for (int quad = threadIdx.x; quad < CELLS / 4; quad += THREADS)
    ((Pack<int, 4>*)cells)[quad] = {};
  int2 span = span_of(lane);
  u32 own_work = work_of(span);
#pragma unroll 1
  for (int segment = lane + WARP; segment < n_segments; segment += WARP)
    own_work += work_of(span_of(segment));
  const u32 share = max(u32(min_share), warp_sum(own_work) / gridDim.y + 1);
  const u32 first = blockIdx.y * share, last = first + share;
  __syncthreads();

  // The last share is the likeliest to have nothing else to do.
  const bool lists_pieces = blockIdx.y == gridDim.y - 1 && !blockIdx.x && !blockIdx.z;
  const int plane = blockIdx.z, first_column = blockIdx.x * GROUP_COLUMNS, stride = n_planes * BINS;
  u32 work_before = 0;
#pragma unroll 1
  for (int chunk = 0; chunk < n_segments && work_before < last; chunk += WARP) {
    if (chunk) span = span_of(chunk + lane);
    // A segment's rows are the last part of its work.
    const u32 size = span.y - span.x, work_end = work_before + warp_scan(work_of(span));
    if (lists_pieces && threadIdx.x < WARP && chunk + lane < n_segments) {
      const int first_share = (work_end - size) / share;
      const int n_pieces = size ? (work_end - 1) / share - first_share + 1 : 0;
      segment_pieces[chunk + lane] = make_int2(chunk + lane + first_share, n_pieces);
    }
    auto entry_at = [&](u32 work) {
      return span.y - int(min(work_end - min(work, work_end), size));
    };
    const int own_begin = entry_at(first), own_end = entry_at(last);
    for (u32 todo = __ballot_sync(ALL_LANES, own_begin < own_end); todo; todo &= todo - 1) {
      const int its = __ffs(todo) - 1, segment = chunk + its;
      const i64 piece = i64(first_column) * max_pieces + segment + blockIdx.y;
      const i64 carry = i64(first_column) * max_segments + segment;
      const Target target = {pieces + piece * stride + plane * BINS,
                             carries + carry * stride + plane * BINS, i64(max_pieces) * stride,
                             i64(max_segments) * stride, n_tree_columns - first_column};
      add_rows(cells, target, listed_rows, bins_by_row + first_column, gridDim.x * GROUP_COLUMNS,
               plane < n_searched ? gradients + plane * padded_rows : nullptr,
               __shfl_sync(ALL_LANES, own_begin, its), __shfl_sync(ALL_LANES, own_end, its));
      __syncthreads();  // every row is in
      store_piece(cells, target);
      __syncthreads();  // and every cell is zero again
    }
    work_before = __shfl_sync(ALL_LANES, work_end, WARP - 1);
  }
}

// Grid: (column, segment, plane), and a thread for each bin. Overwrites `merged`, which is
// [segment][column][plane][bin], for workers to add up.
extern "C" __global__ void __launch_bounds__(BINS)
merge_pieces(PIECE_PARAMETERS, longlong2* __restrict__ merged) {
  const PieceReader reader(PIECE_ARGUMENTS, blockIdx.x);
  const i64 histogram = (i64(blockIdx.y) * gridDim.x + blockIdx.x) * n_planes + blockIdx.z;
  merged[histogram * BINS + threadIdx.x] =
      reader.take(blockIdx.y, reader.find(blockIdx.y), blockIdx.z);
}
