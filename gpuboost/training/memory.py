"""What a fit will need on the device, known before anything is read."""

from gpuboost.kernels.layout import BINS, padded

BYTES_PER_ROW = 1 + 4
"""Its leaf and its place in the row list. Targets and weights are on the device already."""
BYTES_PER_ROW_AND_OUTPUT = 8 + 16 + 8 + 8
"""The score, the derivatives, and their fixed-point pair both in place and in the row list."""


def least_training_bytes(
    n_rows: int, n_evaluation_rows: int, n_columns: int, n_outputs: int
) -> int:
    """A lower bound, so that no fit is refused that could have run."""
    bins = n_rows * (n_columns + padded(n_columns, 16)) + n_evaluation_rows * n_columns
    rows = n_rows * (BYTES_PER_ROW + n_outputs * BYTES_PER_ROW_AND_OUTPUT)
    two_histograms = 2 * n_outputs * n_columns * BINS * 16
    return bins + rows + n_evaluation_rows * (9 + 8 * n_outputs) + two_histograms
