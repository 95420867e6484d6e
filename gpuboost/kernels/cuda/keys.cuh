// From a candidate's gain to its key, whose atomic max is the argmax: the bits of its score above
// its inverted number, so that ties go to the first. A candidate that may not be taken has key 0.
#include "draws.cuh"

#define JUDGE_PARAMETERS                                                                          \
  const u64* __restrict__ draw, const float* __restrict__ rules, int width,                       \
      const int* __restrict__ tree_columns, int n_tree_columns, int n_level_columns,              \
      int n_node_columns, const int* __restrict__ candidate_family,                               \
      const int* __restrict__ candidate_owner, const u64* __restrict__ owner_groups, int n_words, \
      int* leaf_depth, u64* leaf_path, u64* leaf_barred
#define JUDGE                                                                                 \
  Judge{*draw, rules[NOISE], width, tree_columns, n_tree_columns, n_level_columns,            \
        n_node_columns, candidate_family, candidate_owner, owner_groups, n_words, leaf_depth, \
        leaf_path, leaf_barred}

// A column's `place` is its position among the tree's columns.
struct Judge {
  u64 draw;
  float noise;
  int width;
  const int* tree_columns;
  int n_tree_columns, n_level_columns, n_node_columns;
  const int *candidate_family, *candidate_owner;
  const u64* owner_groups;
  int n_words;
  int* leaf_depth;
  u64 *leaf_path, *leaf_barred;

  __device__ u64 node_draw(int purpose, int leaf) const {
    return hash_of(hash_of(draw, purpose), leaf_path[leaf]);
  }

  __device__ bool offers_column(int leaf, int place) const {
    if (n_node_columns == n_tree_columns) return true;
    place = shuffle(hash_of(hash_of(draw, LEVEL_DRAW), leaf_depth[leaf]), place, n_tree_columns);
    return place < n_level_columns &&
           shuffle(node_draw(NODE_DRAW, leaf), place, n_level_columns) < n_node_columns;
  }

  __device__ bool offers_candidate(int leaf, int column, int candidate) const {
    const int at = column * width + candidate;
    if (candidate_family) {
      const int first = candidate_family[at] >> 16, count = candidate_family[at] & 0xffff;
      const u64 bits = hash_of(node_draw(THRESHOLD_DRAW, leaf), column * MAX_CANDIDATES + first);
      if (first + int((bits >> 32) * count >> 32) != candidate) return false;
    }
    u64 shared_groups = !n_words;
    for (int word = 0; word < n_words; word++)
      shared_groups |= owner_groups[i64(candidate_owner[at]) * n_words + word] &
                       ~leaf_barred[i64(leaf) * n_words + word];
    return shared_groups;
  }

  // Four uniform numbers add up to a bell of variance 1. Its mean stays in, to keep scores above 0.
  __device__ static float bell(u64 bits) {
    const int sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return float(sum) * float(1.7320508075688772 / 65536);
  }

  __device__ float jitter(int leaf, int column, int candidate) const {
    const u64 of_column = hash_of(node_draw(NOISE_DRAW, leaf), column);
    return noise * (bell(of_column) + float(THRESHOLD_NOISE) * bell(hash_of(of_column, candidate)));
  }

  __device__ u64 key_of(float gain, int leaf, int place, int candidate) const {
    const int column = tree_columns[place];
    if (!(gain > float(MIN_GAIN)) || !offers_candidate(leaf, column, candidate)) return 0;
    const float score = noise > 0 ? sqrtf(gain) + jitter(leaf, column, candidate) : gain;
    return u64(__float_as_uint(score)) << 32 | ~u32(place * MAX_CANDIDATES + candidate);
  }

  __device__ int column_of(u64 key) const { return tree_columns[~u32(key) / MAX_CANDIDATES]; }
  __device__ static int candidate_of(u64 key) { return ~u32(key) % MAX_CANDIDATES; }

  __device__ float gain_of(u64 key, int leaf) const {
    const float score = __uint_as_float(key >> 32);
    if (!(noise > 0)) return score;
    const float root = score - jitter(leaf, column_of(key), candidate_of(key));
    return root * root;
  }
};
