// What a pass's splits do to the rows, and where the rows of their children are listed.

// For each leaf: its split in the frontier, if it has one.
struct alignas(8) Step {
  int column;
  u8 low, span;
  u16 right;  // the leaf that takes its right rows, or 0
  __device__ bool sends_right(u8 bin) const { return u8(bin - low) > span; }
};

// `surplus` is, for each split, how many more of some polled rows go right than left.
__device__ inline int polled_smaller_side(const int* surplus, int pair) {
  return surplus[pair] < 0;
}

// For each frontier split: its leaf's stretch of the row list. Left rows fill it from the start
// and right rows from the end, so that nobody has to count them first.
struct alignas(16) Listing {
  int start, left_end, right_start, end;

  // Without a poll, both sides were listed.
  __device__ int smaller_side(const int* surplus, int pair) const {
    return surplus ? polled_smaller_side(surplus, pair) : end - right_start < left_end - start;
  }
};

template <int ROWS>
struct Turns {
  int right[ROWS];  // as in `Step`
  bool goes_right[ROWS];
};

// For ROWS consecutive rows, of which `bins` points at the first.
template <bool IS_OBLIVIOUS, class Number, int ROWS, class ColumnOf>
__device__ inline Turns<ROWS> find_turns(Pack<Number, ROWS> leaves, const Step* steps,
                                         const u8* bins, i64 padded_rows, ColumnOf column_of) {
  Turns<ROWS> turns;
  if constexpr (IS_OBLIVIOUS) {  // one split for every leaf, so one wide load
    const Step step = steps[0];
    const auto own = *(const Pack<u8, ROWS>*)(bins + column_of(step) * padded_rows);
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      turns.right[r] = step.right ? step.right + leaves.item[r] : 0;
      turns.goes_right[r] = step.right && step.sends_right(own.item[r]);
    }
  } else {
    Step step[ROWS];
    u8 own[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) step[r] = steps[leaves.item[r]];
#pragma unroll
    for (int r = 0; r < ROWS; r++)
      own[r] = step[r].right ? bins[column_of(step[r]) * padded_rows + r] : 0;
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      turns.right[r] = step[r].right;
      turns.goes_right[r] = step[r].sends_right(own[r]);  // a cleared step sends bin 0 left
    }
  }
  return turns;
}

__device__ inline int searched_column(Step step) { return step.column; }
