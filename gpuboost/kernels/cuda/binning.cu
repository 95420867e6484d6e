// Floats to byte bins, and the layouts that bins are kept in.
// Options: Real is float or double.
//
// Values are compared as integers. CuPy makes float32 arithmetic flush denormals to zero, which
// would bin them differently from the CPU.

__device__ inline int bits_of(float value) { return __float_as_int(value); }
__device__ inline i64 bits_of(double value) { return __double_as_longlong(value); }
typedef decltype(bits_of(Real())) Bits;

constexpr Bits MAGNITUDE = Bits(~0ull >> (65 - 8 * sizeof(Real)));
constexpr Bits INFINITE = Bits(sizeof(Real) == 4 ? 0x7f800000ll : 0x7ff0000000000000ll);

__device__ inline bool is_missing(Bits bits) { return (bits & MAGNITUDE) > INFINITE; }
// Ordered as the floats are, with both zeros equal.
__device__ inline Bits sort_key(Bits bits) { return bits < 0 ? -(bits & MAGNITUDE) : bits; }

// A lane takes one column, and a warp ROW_PADDING rows at a time. Edges are [edge][column], so the
// lanes' searches never share a bank. Overwrites the rows' padding too.
extern "C" __global__ void __launch_bounds__(256)
bin_values(const Real* __restrict__ values, i64 row_stride, i64 column_stride, int n_rows,
           const int* __restrict__ source, const Real* __restrict__ edges,
           const u8* __restrict__ missing_bin, int n_columns,
           u8* __restrict__ bins, i64 padded_rows, int first_row) {
  extern __shared__ Bits edge_keys[];
  const int lane = threadIdx.x % WARP, column = blockIdx.y * GROUP + lane;
  if (column < n_columns)
    for (int edge = threadIdx.x / WARP; edge < BINS; edge += blockDim.x / WARP)
      edge_keys[edge * GROUP + lane] = sort_key(bits_of(edges[i64(edge) * n_columns + column]));
  __syncthreads();
  if (column >= n_columns) return;

  const Real* own_values = values + source[column] * column_stride;
  const int missing = missing_bin[column];
  for (int row = thread_in_grid() / WARP * ROW_PADDING; row < n_rows;
       row += threads_in_grid() / WARP * ROW_PADDING) {
    Bits bits[ROW_PADDING];
#pragma unroll
    for (int r = 0; r < ROW_PADDING; r++)
      bits[r] = row + r < n_rows ? bits_of(own_values[(row + r) * row_stride]) : 0;
    Pack<u32, ROW_PADDING / 4> words = {};
#pragma unroll
    for (int r = 0; r < ROW_PADDING; r++) {
      const Bits key = sort_key(bits[r]);
      int below = 0;
#pragma unroll
      for (int step = BINS / 2; step; step /= 2)
        below += key > edge_keys[(below + step - 1) * GROUP + lane] ? step : 0;
      words.item[r / 4] |= u32(is_missing(bits[r]) ? missing : below + 1) << r % 4 * 8;
    }
    *(decltype(words)*)(bins + column * padded_rows + first_row + row) = words;
  }
}

// Open addressing. Gives up when the column has BINS values, so the table stays half empty but for
// inserts that are in flight.
__device__ inline bool insert(i64* slots, int* n_distinct, i64 bits) {
  constexpr u64 EMPTY = 1ull << 63;
  int slot = (u64(bits) * 0x9e3779b97f4a7c15ull >> 55) % DISTINCT_SLOTS;
  for (int probes = 0; probes < DISTINCT_SLOTS; probes++, slot = (slot + 1) % DISTINCT_SLOTS) {
    u64 held = slots[slot];
    if (held == EMPTY) {
      if (__ldcg(n_distinct) >= BINS) return false;
      held = atomicCAS((u64*)slots + slot, EMPTY, u64(bits));
      if (held == EMPTY) return atomicAdd(n_distinct, 1) + 1 < BINS;
    }
    if (held == u64(bits)) return true;
  }
  return false;
}

// A lane takes one column. Accumulates into all three outputs.
extern "C" __global__ void __launch_bounds__(256)
collect_distinct(const Real* __restrict__ values, i64 row_stride, i64 column_stride, int n_rows,
                 int n_columns, i64* slots, int* n_distinct, int* has_missing) {
  constexpr int ROWS = 8;  // loaded together, to hide their latency
  const int column = blockIdx.y * GROUP + threadIdx.x % WARP;
  if (column >= n_columns) return;
  const Real* own_values = values + column * column_stride;
  bool is_collecting = n_distinct[column] < BINS, found_missing = false;
  for (int row = thread_in_grid() / WARP * ROWS; row < n_rows;
       row += threads_in_grid() / WARP * ROWS) {
    Bits bits[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++)
      bits[r] = bits_of(own_values[min(row + r, n_rows - 1) * row_stride]);
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      if (is_missing(bits[r])) found_missing = true;
      else if (is_collecting)
        is_collecting = insert(slots + i64(column) * DISTINCT_SLOTS, n_distinct + column,
                               bits[r] & MAGNITUDE ? bits[r] : 0);
    }
  }
  if (found_missing) has_missing[column] = 1;
}

// Grid: (share of a row, row). CuPy sorts one run of integers several times as fast as it sorts
// rows of floats, so each value gets its row's number above it. NaN goes last.
extern "C" __global__ void __launch_bounds__(256)
pack_sort_keys(const float* __restrict__ values, int width, u64* __restrict__ keys) {
  if (thread_in_grid() >= width) return;
  const i64 at = i64(blockIdx.y) * width + thread_in_grid();
  const int bits = bits_of(values[at]), magnitude = bits & INT_LIMIT;
  const bool is_negative = bits < 0 && magnitude <= 0x7f800000;
  keys[at] = u64(blockIdx.y) << 32 | (is_negative ? ~u32(bits) : ~u32(INT_LIMIT) | magnitude);
}

extern "C" __global__ void __launch_bounds__(256)
unpack_sort_keys(const u64* __restrict__ keys, int width, float* __restrict__ values) {
  if (thread_in_grid() >= width) return;
  const i64 at = i64(blockIdx.y) * width + thread_in_grid();
  const int key = keys[at];
  values[at] = __int_as_float(key < 0 ? key & INT_LIMIT : ~key);
}
