// Path-dependent SHAP values for trees of any shape. explain/paths.py has the formula.

// Grid: (rows, output, share of the paths). A thread takes one row through its share. Accumulates
// into `out` in steps of `shap_step`: as integers, the sums do not depend on the shares.
extern "C" __global__ void __launch_bounds__(128)
explain_paths(const u8* __restrict__ bins, i64 padded_rows, int first_row, int n_rows, int n_paths,
              const i64* __restrict__ path_start, const double* __restrict__ path_values,
              const int* __restrict__ player_column, const double* __restrict__ player_share,
              const i64* __restrict__ player_start, const uint2* __restrict__ steps,
              const double* __restrict__ quadrature, const double* __restrict__ shap_step,
              int n_points, int n_columns, int with_pairs, i64* __restrict__ out) {
  const int row = thread_in_grid(), n_outputs = gridDim.y;
  if (row >= n_rows) return;
  bins += first_row + row;
  auto cell = [&](int first, int second) {
    const i64 slot = with_pairs ? i64(first) * n_columns + second : first;
    return out + (slot * n_outputs + blockIdx.y) * n_rows + row;
  };
  const double scale = 1 / shap_step[blockIdx.y];
  double products[MAX_PATH_PLAYERS / 2];
  const int share = (n_paths + gridDim.z - 1) / gridDim.z, first_path = blockIdx.z * share;
  for (int path = first_path; path < min(n_paths, first_path + share); path++) {
    const i64 first = path_start[path];
    const int n_players = path_start[path + 1] - first, n_used = (n_players + 1) / 2;
    const double* points = quadrature + n_used * n_points * 2;
    const double* shares = player_share + first;
    u64 follows = ~0ull;  // a bit for each player whose steps the row takes
    for (int player = 0; player < n_players; player++)
      for (i64 at = player_start[first + player]; at < player_start[first + player + 1]; at++) {
        const uint2 step = steps[at];
        const u32 bin = bins[(step.x >> 14) * padded_rows];
        if (((bin - (step.x >> 7) & 127) > (step.x & 127)) != step.y) follows &= ~(1ull << player);
      }
    auto factor = [&](int player, double t) {
      return shares[player] * (1 - t) + (follows >> player & 1 ? t : 0);
    };
    // The factor's slope over the factor, in a form that stays finite when the factor is 0.
    auto ratio = [&](int player, double t) {
      const bool is_followed = follows >> player & 1;
      return (is_followed ? 1 - shares[player] : -1) / (is_followed ? factor(player, t) : 1 - t);
    };
    for (int q = 0; q < n_used; q++) {
      products[q] = points[2 * q + 1];
      for (int player = 0; player < n_players; player++)
        products[q] *= factor(player, points[2 * q]);
    }
    const double value = path_values[i64(path) * n_outputs + blockIdx.y] * scale;
    for (int player = 0; player < n_players; player++)
      for (int other = player; other < (with_pairs ? n_players : player + 1); other++) {
        double sum = 0;
        for (int q = 0; q < n_used; q++) {
          const double t = points[2 * q];
          sum += products[q] * (ratio(player, t) * (other == player ? 1 : ratio(other, t) / 2));
        }
        i64* total = cell(player_column[first + player], player_column[first + other]);
        atomic_add(total, __double2ll_rn(value * sum));
      }
  }
}
