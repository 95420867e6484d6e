"""Finds each column's bin edges: all its values if they are few, and else quantiles of a sample."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import nvtx

from gpuboost.backend import Array, Backend, to_host
from gpuboost.data.features import FeatureTable
from gpuboost.data.share import Share
from gpuboost.data.tables import Table
from gpuboost.hashing import Purpose, key_for, uniform
from gpuboost.kernels.layout import BINS, DISTINCT_SLOTS, EMPTY_SLOT, DistinctValues

SAMPLE_ROWS = 1 << 16
"""256 for each bin."""
SORTED_VALUES = 1 << 22
"""Sample values sorted at once, which bounds the sort's memory whatever the table's width."""
MAX_REPEATS = 64
"""In the sample a row counts as at most this many typical rows, or a few could fill it."""


class ColumnEdges(NamedTuple):
    edges: np.ndarray  # float64 (columns, BINS): ascending, padded with +inf
    has_missing: np.ndarray
    median: np.ndarray  # NaN where the sample has no values
    n_distinct: np.ndarray  # counted no further than one more than the bins can hold


class Survey(NamedTuple):
    few_values: dict[int, np.ndarray]  # ascending, for each column that has few enough
    has_missing: np.ndarray


Sources = FeatureTable | tuple[Iterable[FeatureTable], np.ndarray]
"""One table, or this process's consecutive pieces of one and the features wanted from them."""


@nvtx.annotate("find bin edges", domain="gpuboost")
def find_edges(
    backend: Backend, sources: Sources, share: Share, weight: Array | None, max_bin: int
) -> ColumnEdges:
    n_value_bins, n_columns = max_bin - 1, len(sources[1])
    rows = _sample_rows(backend, share, weight)
    (few_values, has_missing), read_sample = _scan(backend, sources, share, rows, n_value_bins)
    median, n_distinct = np.empty(n_columns), np.full(n_columns, n_value_bins + 1)
    few = np.fromiter(few_values, int)
    n_distinct[few] = [len(values) for values in few_values.values()]
    edges = np.full((n_columns, BINS), np.inf)
    edges[few] = _edges_between(list(few_values.values()), n_distinct[few])
    has_many = n_distinct > n_value_bins

    step = max(1, SORTED_VALUES // len(rows))
    for first in range(0, n_columns, step):
        columns = slice(first, first + step)
        ordered = backend.xp.array(read_sample(columns), order="C")
        backend.sort_rows(ordered)
        below, above, median[columns] = _find_quantiles(backend, ordered, n_value_bins)
        # Plain quantiles will do unless one value spans a bin, or the last bin would be empty.
        is_tied: Array = ~(below[:, :-1] < below[:, 1:]).all(axis=1)
        is_tied |= ~(below[:, -1:] < above[:, -1:]).all(axis=1)
        plain = np.flatnonzero(has_many[columns] & ~is_tied)
        edges[first + plain, : n_value_bins - 1] = midpoints(below[plain], above[plain])
        for column in np.flatnonzero(has_many[columns] & is_tied).tolist():
            found = _edges_around_ties(backend.to_host(ordered[column]), n_value_bins)
            edges[first + column, : len(found)] = found
    return ColumnEdges(edges, has_missing, median, n_distinct)


def _edges_between(columns: list[np.ndarray], counts: np.ndarray) -> np.ndarray:
    """A row of edges for each column of ascending values."""
    values, place = np.concatenate([[], *columns]), np.arange(BINS)
    is_last = (place == counts[:, None] - 1)[place < counts[:, None]]
    edges = np.full((len(columns), BINS), np.inf)
    edges[place < counts[:, None] - 1] = midpoints(values[:-1], values[1:])[~is_last[:-1]]
    return edges


def midpoints(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Edges with `below <= edge < above`, or `below` itself where the two are equal."""
    below, above = below.astype(np.float64), above.astype(np.float64)
    with np.errstate(invalid="ignore"):
        # Beside +inf, every finite value belongs below. Halving first cannot overflow.
        middle = np.minimum(below / 2 + above / 2, np.finfo(np.float64).max)
        return np.where((below <= middle) & (middle < above), middle, below) + 0.0


def _scan(
    backend: Backend, sources: Sources, share: Share, rows: np.ndarray, n_value_bins: int
) -> tuple[Survey, Callable[[slice], Array]]:
    """Survey all the rows, and return a reader of some columns of the sampled `rows`."""
    if isinstance(sources, FeatureTable) and backend.peers.is_alone:
        whole = sources.table
        return _survey(backend, whole, n_value_bins), lambda columns: whole.take(rows, columns)
    pieces, features = ([sources], sources[1]) if isinstance(sources, FeatureTable) else sources
    n_columns, rows, start = len(features), share.find(rows)[1], 0
    survey = Survey(dict.fromkeys(range(n_columns), np.zeros(0)), np.zeros(n_columns, bool))
    samples = [np.zeros((n_columns, 0), np.float32)]
    for piece in pieces:
        table, columns = piece.table, piece.find(features)
        if table.n_rows:
            survey = _join(survey, _survey(backend, table, n_value_bins), columns, n_value_bins)
        if len(own := rows[slice(*np.searchsorted(rows, [start, start + table.n_rows]))]):
            samples.append(to_host(table.take(own - start, slice(None)))[columns])
        start += table.n_rows
    for other in backend.peers.gather(survey):
        survey = _join(survey, other, np.arange(n_columns), n_value_bins)
    sample = np.hstack(backend.peers.gather(np.hstack(samples)))
    return survey, sample.__getitem__


def _join(survey: Survey, other: Survey, columns: np.ndarray, n_value_bins: int) -> Survey:
    """`columns` are the places in `other` of the survey's columns."""
    unions = {
        column: np.union1d(values, other.few_values[columns[column]])
        for column, values in survey.few_values.items()
        if columns[column] in other.few_values
    }
    few_values = {
        column: values for column, values in unions.items() if len(values) <= n_value_bins
    }
    return Survey(few_values, survey.has_missing | other.has_missing[columns])


def _survey(backend: Backend, table: Table, n_value_bins: int) -> Survey:
    """Read every row, for the sorted values of each column that has few, and for gaps."""
    xp = backend.xp
    distinct = DistinctValues(
        slots=xp.full((table.n_columns, DISTINCT_SLOTS), EMPTY_SLOT, np.int64),
        n_distinct=xp.zeros(table.n_columns, np.int32),
        has_missing=xp.zeros(table.n_columns, np.int32),
    )
    for _, chunk in backend.chunks(table):
        backend.collect_distinct(chunk, distinct)
    slots, n_distinct, has_missing = map(backend.to_host, distinct)
    few = np.flatnonzero(n_distinct <= n_value_bins)
    slots = slots[few]
    values = slots.astype(f"i{table.dtype.itemsize}").view(table.dtype)
    values = np.sort(np.where(slots == EMPTY_SLOT, np.inf, values))
    few_values = {
        column: its[: n_distinct[column]] for column, its in zip(few.tolist(), values, strict=True)
    }
    return Survey(few_values, has_missing.astype(bool))


def _sample_rows(backend: Backend, share: Share, weight: Array | None) -> np.ndarray:
    """One row from each equal stretch of the table, repeated in proportion to its weight."""
    n_rows = share.n_all_rows
    rows = np.arange(n_rows) if n_rows <= SAMPLE_ROWS else _spread(n_rows, SAMPLE_ROWS)
    if weight is None:
        return rows
    (is_here, own), repeats = share.find(rows), np.empty(len(rows))
    own_repeats = backend.to_host(weight[0][backend.xp.asarray(own)])
    for is_theirs, theirs in backend.peers.gather((is_here, own_repeats)):
        repeats[is_theirs] = theirs
    typical = np.median(repeats)
    ends = np.cumsum(np.minimum(repeats, MAX_REPEATS * typical) / min(1.0, typical))
    n_draws = min(SAMPLE_ROWS, round(ends[-1]))
    return rows[np.searchsorted(ends, (np.arange(n_draws) + 0.5) * (ends[-1] / n_draws))]


def _spread(n_rows: int, n_draws: int) -> np.ndarray:
    (jitter,) = uniform(np, key_for(0, Purpose.EDGE_SAMPLE), np.arange(n_draws, dtype=np.uint64))
    bounds = np.arange(n_draws + 1) * n_rows // n_draws
    return bounds[:-1] + (jitter * np.diff(bounds)).astype(np.int64)


def _find_quantiles(
    backend: Backend, ordered: Array, n_value_bins: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sample's values just below and just above each quantile, and its median."""
    n_columns, n_rows = ordered.shape
    n_present = np.full((n_columns, 1), n_rows)
    if np.isnan(backend.to_host(ordered[:, -1])).any():  # NaN sorts last
        n_present[:, 0] -= backend.to_host(backend.xp.isnan(ordered).sum(axis=1))
    above = np.arange(1, n_value_bins) * n_present // n_value_bins
    positions = np.hstack([np.maximum(above - 1, 0), above, n_present // 2])
    positions += n_rows * np.arange(n_columns)[:, None]
    values = backend.to_host(ordered.ravel()[backend.xp.asarray(positions)])
    return values[:, : n_value_bins - 1], values[:, n_value_bins - 1 : -1], values[:, -1]


def _edges_around_ties(ordered: np.ndarray, n_value_bins: int) -> np.ndarray:
    present = ordered[~np.isnan(ordered)]
    is_first = np.ones(len(present), bool)
    is_first[1:] = present[1:] != present[:-1]
    starts = np.flatnonzero(is_first)
    return edges_from_counts(present[starts], np.diff(starts, append=len(present)), n_value_bins)


def edges_from_counts(values: np.ndarray, counts: np.ndarray, n_value_bins: int) -> np.ndarray:
    """Give each very common value a bin to itself, and share the other bins among the rest."""
    is_cut = np.ones(max(0, len(values) - 1), bool)
    if len(values) > n_value_bins:
        is_common = counts * (n_value_bins - 1) > 2 * counts.sum()
        is_cut = is_common[:-1] | is_common[1:]
        n_shared_bins = n_value_bins - is_cut.sum()
        mass = np.where(is_common, 0.0, counts)
        for _ in range(4):  # a value can fill only one bin, however many it weighs
            mass = np.minimum(mass, mass.sum() / n_shared_bins)
        centres = (np.cumsum(mass) - mass / 2) / mass.sum()
        is_cut |= np.diff(np.minimum(centres * n_shared_bins, n_shared_bins - 1).astype(int)) > 0
    return midpoints(values[:-1][is_cut], values[1:][is_cut])
