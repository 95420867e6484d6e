// How histograms pass from the kernel that builds them to the one that reads them.
//
// Each block stores its shared 32-bit sums as a *piece*, and the reader adds up a segment's pieces.
// That is several times quicker than 64-bit atomics into one histogram. `pieces` is
// [column][piece][plane][bin], and `carries`, which counts the times that sums wrapped, is
// [column][segment][plane][bin]. It is zero between passes.

#define PIECE_PARAMETERS                                                                      \
  int2* __restrict__ pieces, int2* __restrict__ carries, int2* __restrict__ segment_pieces, \
      int max_pieces, int max_segments, int n_planes
#define PIECE_ARGUMENTS pieces, carries, segment_pieces, max_pieces, max_segments, n_planes

// One thread's bin of one column.
struct PieceReader {
  const int2 *own_pieces, *segment_pieces;
  int2* own_carries;
  int stride;  // from one piece or segment to the next

  __device__ PieceReader(PIECE_PARAMETERS, int column)
      : own_pieces(pieces + i64(column) * max_pieces * n_planes * BINS + threadIdx.x),
        segment_pieces(segment_pieces),
        own_carries(carries + i64(column) * max_segments * n_planes * BINS + threadIdx.x),
        stride(n_planes * BINS) {}

  // The segment's first piece, and how many it has.
  __device__ int2 find(int segment) const { return __ldg(segment_pieces + segment); }

  __device__ longlong2 take(int segment, int2 found, int plane) const {
    constexpr int IN_FLIGHT = 12;
    int2* carry = own_carries + (segment * stride + plane * BINS);
    const int2 carried = *carry;
    const int2* piece = own_pieces + (i64(found.x) * stride + plane * BINS);
    longlong2 sum = make_longlong2(0, 0);
    if (found.y == 1) {  // as is usual for wide data, where the loop below would be mostly idle
      const int2 only = __ldg(piece);
      sum = make_longlong2(only.x, only.y);
    } else {
#pragma unroll 1
      for (int left = found.y; left > 0; left -= IN_FLIGHT, piece += IN_FLIGHT * stride) {
        int2 loaded[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++)
          loaded[k] = k < left ? __ldg(piece + k * stride) : make_int2(0, 0);
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++) sum.x += loaded[k].x, sum.y += loaded[k].y;
      }
    }
    if (carried.x | carried.y) *carry = make_int2(0, 0);
    return make_longlong2(sum.x + (i64(carried.x) << 32), sum.y + (i64(carried.y) << 32));
  }
};
