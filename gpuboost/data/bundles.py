"""Exclusive feature bundling: sparse features that are never nonzero together share a byte column.

Bin 0 of a bundle means that all its members are zero. Each member has a stretch of bins for its
positive values ascending, then its missing ones, then its negative values ascending. Going round
from its missing bin, through 0, so meets its values in order, and a threshold is a cyclic interval.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import nvtx
import scipy.sparse

from gpuboost.backend import Array, Backend
from gpuboost.data.edges import edges_from_counts, midpoints
from gpuboost.data.splits import Splits, list_thresholds
from gpuboost.kernels.layout import BINS

FILLED_ENTRIES = 1 << 18
"""Written at once: few enough that their places stay in cache."""
ROOMY_CELLS = 1 << 27
CRAMPED_BINS = 17
"""A feature with several nonzero values may need a byte column to itself. If those would take over
ROOMY_CELLS bytes, each gets at most this many bins, so that a bundle has room for many."""


class Members(NamedTuple):
    """By feature, in ascending order. `edges` holds all their edges, one feature after another."""

    feature: np.ndarray
    has_missing: np.ndarray
    n_edges: np.ndarray
    n_negative: np.ndarray  # bins below the one that holds zero
    first_edge: np.ndarray
    edges: np.ndarray

    @property
    def n_cells(self) -> np.ndarray:
        return self.n_edges + self.has_missing


class Entries(NamedTuple):
    """The rows in which each member is outside its zero bin, and its bin there from its first."""

    start: np.ndarray
    row: np.ndarray
    cell: np.ndarray

    def rows_of(self, member: int) -> np.ndarray:
        return self.row[self.start[member] : self.start[member + 1]]


@dataclass(frozen=True)
class Bundles:
    members: Members
    bundle: np.ndarray  # by member
    first_bin: np.ndarray  # by member

    @classmethod
    @nvtx.annotate("bundle features", domain="gpuboost")
    def learn(
        cls, matrix: scipy.sparse.csc_array, features: np.ndarray, max_bin: int, min_bundles: int
    ) -> tuple["Bundles", Entries]:
        """Bundle some `features` of a matrix that has no stored zeros and no repeated entries."""
        matrix = matrix if len(features) == matrix.shape[1] else matrix[:, features]
        members = _find_members(matrix, features, max_bin)
        entries = find_entries(matrix, members)
        least_size = min(BINS - 1, (BINS - 1) * min_bundles // len(features))
        sizes = np.maximum(members.n_cells, least_size)
        bundle = _pack(entries, range(len(features)), sizes, matrix.shape[0])
        order = np.argsort(bundle, kind="stable")
        before = np.cumsum(members.n_cells[order]) - members.n_cells[order]
        first_bin = np.empty_like(before)
        first_bin[order] = 1 + before - before[np.searchsorted(bundle[order], bundle[order])]
        return cls(members, bundle, first_bin), entries

    @property
    def n_bundles(self) -> int:
        return int(self.bundle.max(initial=-1)) + 1

    def rebundle(self, entries: Entries, n_rows: int) -> np.ndarray:
        """A byte column for each member, in rows where a bundle's members may clash.

        Those that clash move to further columns, where they keep their bins.
        """
        column, n_columns = self.bundle.copy(), self.n_bundles
        cells = np.repeat(self.bundle, np.diff(entries.start)) * n_rows + entries.row
        cells.sort()
        for bundle in np.unique(cells[1:][cells[1:] == cells[:-1]] // n_rows):
            members = np.flatnonzero(self.bundle == bundle)
            layer = _pack(entries, members, self.members.n_cells, n_rows)
            column[members] = np.where(layer == 0, bundle, n_columns + layer - 1)
            n_columns += layer.max()
        return column

    def fill(self, backend: Backend, entries: Entries, column: np.ndarray, bins: Array) -> None:
        """Write each member's entries to its `column` of `bins`, which is all zeros."""
        cuts = np.flatnonzero(np.diff(entries.start[:-1] // FILLED_ENTRIES, prepend=-1, append=-1))
        for first, end in itertools.pairwise(cuts):
            counts, own = (
                np.diff(entries.start[first : end + 1]),
                slice(*entries.start[[first, end]]),
            )
            places = np.repeat(column[first:end] * bins.shape[1], counts) + entries.row[own]
            first_bin = np.repeat(self.first_bin[first:end].astype(np.uint8), counts)
            values = first_bin + entries.cell[own].astype(np.uint8)
            bins.reshape(-1)[backend.xp.asarray(places)] = backend.xp.asarray(values)

    def list_splits(self) -> Splits:
        feature, has_missing, n_edges, n_negative, first_edge, edges = self.members
        order = np.argsort(self.bundle, kind="stable")
        position, edge, is_missing_right = list_thresholds(n_edges[order], has_missing[order])
        member = order[position]
        first_negative = (self.first_bin + n_edges - n_negative + has_missing)[member]
        low = first_negative - (has_missing[member] & ~is_missing_right)
        above_zero = edge - n_negative[member]
        high = np.where(
            above_zero < 0, first_negative + edge, self.first_bin[member] + above_zero - 1
        )
        is_past_last = edge == n_edges[member]
        return Splits(
            n_bins=1 + np.bincount(self.bundle, self.members.n_cells).astype(int),
            column=self.bundle[member],
            low=low % BINS,
            span=(high - low) % BINS,
            feature=feature[member],
            is_category=np.zeros(len(member), bool),
            threshold=np.where(
                is_past_last, np.inf, np.append(edges, 0)[first_edge[member] + edge]
            ),
            # A gap first seen in prediction goes with the zeros, which are most of the rows.
            missing_left=np.where(has_missing[member], ~is_missing_right, above_zero >= 0),
        )


def _find_members(matrix: scipy.sparse.csc_array, features: np.ndarray, max_bin: int) -> Members:
    """`matrix` has a column for each of `features`, and none is empty."""
    starts, data = matrix.indptr[:-1], matrix.data
    least, greatest = np.minimum.reduceat(data, starts), np.maximum.reduceat(data, starts)
    has_missing = np.isnan(least)
    # One-hot columns, of which there may be very many, need no loop.
    edges = list(midpoints(np.minimum(least, 0), np.maximum(least, 0))[:, None])
    varied = np.flatnonzero(least != greatest)
    if matrix.shape[0] * len(varied) > ROOMY_CELLS:
        max_bin = min(max_bin, CRAMPED_BINS)
    for column in varied:
        own = data[matrix.indptr[column] : matrix.indptr[column + 1]]
        values, counts = np.unique(np.append(own[~np.isnan(own)], 0), return_counts=True)
        counts[values == 0] = matrix.shape[0] - len(own)
        edges[column] = edges_from_counts(values, counts, max_bin - 1)
    n_edges = np.fromiter(map(len, edges), int, len(edges))
    flat, first_edge = np.concatenate([[], *edges]), np.cumsum(n_edges) - n_edges
    n_negative = np.bincount(np.repeat(np.arange(len(edges)), n_edges), flat < 0, len(edges))
    return Members(features, has_missing, n_edges, n_negative.astype(int), first_edge, flat)


def find_entries(own: scipy.sparse.csc_array, members: Members) -> Entries:
    """`own` has a column for each member."""
    # A run of equal values in a column is looked up once. A one-hot column is a single run.
    is_first = np.ones(own.nnz + 1, bool)
    is_first[1:-1] = own.data[1:] != own.data[:-1]
    is_first[own.indptr] = True
    bounds = np.flatnonzero(is_first)
    first_run, lengths = np.searchsorted(bounds, own.indptr), np.diff(bounds)
    member = np.repeat(np.arange(own.shape[1], dtype=np.int32), np.diff(first_run))
    cell, is_kept = _find_cells(own.data[bounds[:-1]], member, members)
    start = np.append(0, np.cumsum(lengths * is_kept))[first_run]
    rows = own.indices if is_kept.all() else own.indices[np.repeat(is_kept, lengths)]
    return Entries(start, rows, np.repeat(cell, lengths * is_kept))


def _find_cells(
    values: np.ndarray, member: np.ndarray, members: Members
) -> tuple[np.ndarray, np.ndarray]:
    """Each value's bin from its member's first, and whether it is outside the zero bin."""
    # A binary search for every entry at once, each among its own feature's edges.
    first, n_edges = (
        members.first_edge.astype(np.int32)[member],
        members.n_edges.astype(np.int16)[member],
    )
    below, edges = np.zeros(len(member), np.int16), np.append(members.edges, 0)
    for bit in reversed(range(int(members.n_edges.max(initial=0)).bit_length())):
        probe = below + np.int16(1 << bit)
        is_above = (probe <= n_edges) & (values > edges.take(first + probe - 1, mode="clip"))
        below = np.where(is_above, probe, below)
    n_negative, has_missing = (
        members.n_negative.astype(np.int16)[member],
        members.has_missing[member],
    )
    is_missing, n_positive = np.isnan(values), n_edges - n_negative
    cell = np.where(below > n_negative, below - n_negative - 1, n_positive + has_missing + below)
    is_kept = np.where(is_missing, has_missing, below != n_negative)
    return np.where(is_missing, n_positive, cell), is_kept


def _pack(entries: Entries, members: Iterable[int], n_cells: np.ndarray, n_rows: int) -> np.ndarray:
    """Greedily give each member a bundle with room in which it clashes with nothing.

    The bundle used last is preferred, since one variable's one-hot columns are usually neighbours.
    """
    taken = np.zeros((n_rows, 8), np.uint8)  # a bit for each row and bundle
    room = np.zeros(0, int)
    chosen, bundle = [], 0
    for member in members:
        # NumPy would otherwise widen the rows again for each use as an index.
        rows, size = entries.rows_of(member).astype(np.intp), n_cells[member]
        byte, bit = bundle // 8, 1 << bundle % 8
        if not (len(room) and room[bundle] >= size and not (taken[:, byte][rows] & bit).any()):
            clashes = np.bitwise_or.reduce(taken.view(np.uint64)[rows], axis=0).view(np.uint8)
            fits = (np.unpackbits(clashes, count=len(room), bitorder="little") == 0) & (
                room >= size
            )
            bundle = int(fits.argmax()) if fits.any() else len(room)
            if bundle == len(room):
                room = np.append(room, BINS - 1)
            if bundle == 8 * taken.shape[1]:
                taken = np.hstack([taken, np.zeros_like(taken)])
        taken[:, bundle // 8][rows] |= 1 << bundle % 8
        room[bundle] -= size
        chosen.append(bundle)
    return np.array(chosen, int)
