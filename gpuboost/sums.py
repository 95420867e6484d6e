"""Float sums that are the same in any order of their terms, and so on any device.

They cover the rows of all the workers, so every worker must ask for them.
"""

import math

import numpy as np

from gpuboost.backend import Array, Backend
from gpuboost.kernels.layout import MIN_EXPONENT
from gpuboost.kernels.protocol import sum_over_workers


def decode_sum(largest: int, high: int, low: int) -> float:
    """The float that `Backend.sum_fixed_point` stands for. Not finite if any term was not."""
    exponent = max((int(largest) >> 52) - 1023, MIN_EXPONENT)
    if exponent > 1023:
        return float(np.int64(largest).view(np.float64))
    return float((int(high) << 31) + int(low)) * math.ldexp(1.0, exponent - 61)


def least_value(backend: Backend, values: Array) -> float:
    return min(backend.peers.gather(float(values.min()) if values.size else math.inf))


def largest_magnitudes(backend: Backend, values: Array) -> np.ndarray:
    """For each row of `values`. NaN counts as greater than infinity."""
    largest = backend.xp.zeros(len(values), np.int64)
    backend.find_largest(values, largest)
    backend.peers.maximum(largest)
    return backend.to_host(largest).view(np.float64)


def exact_sums(backend: Backend, values: Array) -> np.ndarray:
    """The sum of each row of `values`, with every term kept to 2^-61 of the largest."""
    largest = backend.xp.zeros(len(values), np.int64)
    totals = backend.xp.zeros((len(values), 2), np.int64)
    sum_over_workers(backend, values, largest, totals)
    parts = zip(backend.to_host(largest), backend.to_host(totals), strict=True)
    return np.array([decode_sum(top, *limbs) for top, limbs in parts])


def total_weight(backend: Backend, weight: Array | None, n_rows: int) -> float:
    return float(backend.peers.total(n_rows) if weight is None else exact_sums(backend, weight)[0])


def weighted_means(backend: Backend, values: Array, weight: Array | None) -> np.ndarray:
    """`values` is (series, rows) and `weight` is (1, rows)."""
    terms = values if weight is None else values * weight
    return exact_sums(backend, terms) / total_weight(backend, weight, values.shape[1])


def integer_weights(backend: Backend, weight: Array | None) -> Array | None:
    """int32 (rows,), in proportion to `weight` to within 2^-24 of the largest, and never 0."""
    if weight is None:
        return None
    scale = math.ldexp(1.0, 24 - math.frexp(largest_magnitudes(backend, weight)[0])[1])
    return backend.xp.maximum(backend.xp.rint(weight[0] * scale), 1.0).astype(np.int32)


def weighted_quantile(backend: Backend, values: Array, weight: Array | None, level: float) -> float:
    """Of the one-dimensional `values`, exactly."""
    xp = backend.xp
    one_group, quantile = (xp.zeros(len(values), np.uint8), xp.zeros(1, np.int32)), xp.empty(1)
    backend.find_quantiles(values, integer_weights(backend, weight), *one_group, level, 8, quantile)
    return float(quantile[0])
