"""From binned features and targets to the rows that a run trains on and measures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuboost.backend import Array, Backend
from gpuboost.data.binned import Binned
from gpuboost.data.binning import Binning, empty_bins
from gpuboost.data.features import Encoding, Features, FeatureTable
from gpuboost.data.rows import Rows
from gpuboost.data.share import Share
from gpuboost.data.splits import Splits, join_splits, no_splits
from gpuboost.data.tables import MatrixTable
from gpuboost.data.target_statistics import Encoded
from gpuboost.hashing import Purpose, key_for, uniform_rows
from gpuboost.kernels.layout import Queries

MAX_ENCODING_BINS = 64
"""A target statistic is too noisy for finer thresholds to be worth their time."""


@dataclass(frozen=True)
class Examples:
    """Rows whose categories are not encoded yet. See `Rows` for the arrays."""

    binned: Binned
    target: Array
    weight: Array | None = None
    offset: Array | None = None
    query: np.ndarray | None = None  # ascending, on the host

    @property
    def n_all_rows(self) -> int:
        return self.binned.share.n_all_rows

    def take(self, backend: Backend, rows: np.ndarray, share: Share | None = None) -> "Examples":
        chosen = backend.xp.asarray(rows)
        target, weight, offset = (
            None if values is None else values.take(chosen, axis=1)
            for values in (self.target, self.weight, self.offset)
        )
        query = None if self.query is None else self.query[rows]
        return Examples(self.binned.take(backend, rows, share), target, weight, offset, query)


class Prepared(NamedTuple):
    features: Features
    splits: Splits
    training: Rows
    evaluation_sets: list[Rows]


def order_by_query(
    backend: Backend, share: Share, query: np.ndarray, seed: int
) -> tuple[np.ndarray, Share]:
    """The rows by query, and their numbers in that order. No query may span two workers.

    Within a query the order is random, since ties in score are broken by it.
    """
    key = key_for(seed, Purpose.QUERY_ORDER)
    by_query, within = np.argsort(query, kind="stable"), backend.xp.empty(len(query), np.int32)
    draws = uniform_rows(backend, key, len(query), share.list_numbers()[by_query])
    backend.order_queries(-draws, find_queries(backend, query[by_query]), within)
    order = by_query[backend.to_host(within)]
    if share.numbers is None:
        return order, share
    own_sizes = np.bincount(query, minlength=count_queries(backend, query))
    sizes = backend.xp.array(own_sizes)
    backend.peers.add(sizes)
    elsewhere = backend.to_host(sizes) - own_sizes
    if elsewhere[query].any():
        raise ValueError("A query has rows on several workers. Each must be whole on one.")
    numbers = np.arange(len(query)) + np.cumsum(elsewhere)[query[order]]
    return order, Share(share.n_all_rows, numbers)


def count_queries(backend: Backend, query: np.ndarray) -> int:
    return max(backend.peers.gather(int(query.max(initial=-1)) + 1))


def find_queries(backend: Backend, query: np.ndarray) -> Queries:
    is_first = np.diff(query, prepend=-1) != 0
    starts = np.append(np.flatnonzero(is_first), len(query)).astype(np.int32)
    row_query = np.cumsum(is_first, dtype=np.int32) - np.int32(1)
    return Queries(
        backend.xp.asarray(starts),
        backend.xp.asarray(row_query),
        int(np.diff(starts).max(initial=0)),
    )


def prepare(
    backend: Backend, sets: Sequence[Examples], encoded: Iterable[Encoded], max_bin: int
) -> Prepared:
    """The first set is for training, and `encoded` comes from it alone. Every set gets its bins."""
    xp, schema = backend.xp, sets[0].binned.schema
    splits, bins = [sets[0].binned.list_splits()], [[examples.binned.bins] for examples in sets]
    encodings: list[Encoding] = []
    for group, values in encoded:
        features = schema.n_columns + len(encodings) + np.arange(len(group))
        source = FeatureTable(MatrixTable(values.T), features)
        share, weight = sets[0].binned.share, sets[0].weight
        binning = Binning.learn(backend, source, share, weight, min(max_bin, MAX_ENCODING_BINS))
        bins[0].append(binning.apply(backend, source))
        for other, its_bins in zip(sets[1:], bins[1:], strict=True):
            values = xp.stack(
                [e.look_up(xp, *(other.binned.codes[c] for c in e.columns)) for e in group]
            )
            its_bins.append(binning.apply(backend, FeatureTable(MatrixTable(values.T), features)))
        splits.append(binning.list_splits())
        encodings += group
    if not any(len(part.n_bins) for part in splits):
        splits = [no_splits()]
        bins = [[xp.ones_like(empty_bins(backend, 1, its.binned.n_rows))] for its in sets]
    joined = join_splits(splits)
    training, *others = (
        _finish_rows(backend, its, parts, joined) for its, parts in zip(sets, bins, strict=True)
    )
    return Prepared(Features(schema, encodings), joined, training, others)


def _finish_rows(backend: Backend, examples: Examples, bins: list[Array], splits: Splits) -> Rows:
    moved = None
    if (overflow := examples.binned.overflow) is not None:
        bins = [*bins, overflow.bins]
        column, has_moved = splits.column.copy(), np.isin(splits.feature, overflow.features)
        place = np.searchsorted(overflow.features, splits.feature[has_moved])
        column[has_moved] = len(splits.n_bins) + overflow.columns[place]
        moved = backend.xp.asarray(splits.by_column(column, np.int32))
    return Rows(
        bins[0] if len(bins) == 1 else backend.xp.concatenate(bins),
        examples.target,
        examples.weight,
        examples.offset,
        None if examples.query is None else find_queries(backend, examples.query),
        moved,
        examples.binned.share,
    )
