// Placed before every .cu file. The constants that Python shares come as -D options: see launch.py.
typedef signed char i8;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;
constexpr int INT_LIMIT = 0x7fffffff;

// Bins by row and shared histograms hold columns in groups of one per shared-memory bank.
constexpr int GROUP = 32;

// Consecutive values that are loaded and stored as one vector.
template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack {
  T item[N];
};

__device__ inline int thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int threads_in_grid() { return gridDim.x * blockDim.x; }

__device__ inline void atomic_add(i64* total, i64 value) { atomicAdd((u64*)total, u64(value)); }

__device__ inline u64 warp_max(u64 value) {
  for (int reach = WARP / 2; reach; reach /= 2)
    value = max(value, __shfl_xor_sync(ALL_LANES, value, reach));
  return value;
}

template <class T>
__device__ inline T warp_sum(T value) {
  for (int reach = WARP / 2; reach; reach /= 2) value += __shfl_xor_sync(ALL_LANES, value, reach);
  return value;
}

// The sum of `value` over this lane and those below it.
template <class T>
__device__ inline T warp_scan(T value) {
  for (int reach = 1; reach < WARP; reach *= 2) {
    const T below = __shfl_up_sync(ALL_LANES, value, reach);
    if (threadIdx.x % WARP >= reach) value += below;
  }
  return value;
}

// Shared-memory atomics are fast only at 32 bits, so shared sums are allowed to wrap. An add that
// wraps one owes 2^32, with the sign of `value`, to the 64-bit sum in global memory.
__device__ inline bool wraps(int before, int value) {
  return (before ^ value >> 31) > INT_LIMIT - abs(value);
}
__device__ inline i64 carry_of(int value) { return value < 0 ? -(1ll << 32) : 1ll << 32; }

// True in the last of `n_blocks` to get here, which may then read (with __ldcg, past its own cache)
// what they all wrote. That saves the launch of a one-block kernel. The counter resets itself.
__device__ inline bool is_last_block(u32* blocks_done, u32 n_blocks) {
  __shared__ bool is_last;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();  // which also covers what this thread has seen its block write
    is_last = atomicInc(blocks_done, n_blocks - 1) == n_blocks - 1;
    if (is_last) __threadfence();
  }
  __syncthreads();
  return is_last;
}

// floor(log2(x)) from the bits of x >= 0.
__device__ inline int exponent_of(i64 bits) { return max(int(bits >> 52) - 1023, MIN_EXPONENT); }
__device__ inline double power_of_two(int exponent) {
  return __longlong_as_double(i64(exponent + 1023) << 52);
}
