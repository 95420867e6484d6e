"""Updates each row's leaf, and lists the rows of the children that are built from rows."""

from typing import NamedTuple

import numpy as np

from gpuboost.kernels.cpu.compiler import index, inlined, kernel
from gpuboost.kernels.cpu.forking import part, shared
from gpuboost.kernels.layout import Array, Candidates, Tree

TILE_ROWS = 2048
COUNTERS = 4
"""Copies of each count, or a run of rows in one leaf would wait on a single counter."""
MAX_SWEPT_SPLITS = 24
"""Up to here, a vector loop for each split is faster than looking up each row's split."""


class Partition(NamedTuple):
    """Where each leaf's rows and histogram are. Arrays are int32, by leaf or by segment."""

    leaf_rows: Array  # how many rows each leaf has
    row_start: Array  # the leaf's own stretch of the row list
    slot: Array  # where its histogram is
    segment: Array  # its place among the children that are built from rows, or -1
    segment_leaf: Array  # the inverse of `segment`
    n_listed: Array  # rows listed so far, by segment


@inlined
def test_of(split: int, candidates: Candidates, tree: Tree, moved: Array) -> tuple[int, int, int]:
    column, candidate = tree.split_column[split], tree.split_candidate[split]
    low, span = (
        candidates.candidate_low[column, candidate],
        candidates.candidate_span[column, candidate],
    )
    return moved[column, candidate] if len(moved) else column, low, span


@shared
def route(
    share: int,
    n_shares: int,
    bins: Array,
    leaf: Array,
    is_root: bool,
    candidates: Candidates,
    moved: Array,
    tree: Tree,
    first_split: int,
    all_tests: Array | None,
) -> None:
    """`all_tests` is working space, which an oblivious tree does without."""
    start, stop = part(len(leaf), share, n_shares)
    if is_root:
        for row in range(index(start), index(stop)):
            leaf[row] = 0
    end_split = tree.n_splits[0]
    if first_split == end_split:
        return
    if all_tests is None:
        column, low, span = test_of(first_split, candidates, tree, moved)
        own_bins = bins[column]
        for row in range(index(start), index(stop)):
            leaf[row] += first_split + 1 if np.uint8(own_bins[row] - low) > span else 0
    elif end_split - first_split <= MAX_SWEPT_SPLITS:
        for tile_start in range(start, stop, 4 * TILE_ROWS):
            for split in range(first_split, end_split):
                column, low, span = test_of(split, candidates, tree, moved)
                own_bins, parent = bins[column], leaf.dtype.type(tree.split_parent[split])
                right = leaf.dtype.type(split + 1)
                for row in range(index(tile_start), index(min(stop, tile_start + 4 * TILE_ROWS))):
                    moves = (leaf[row] == parent) & (np.uint8(own_bins[row] - low) > span)
                    leaf[row] ^= (parent ^ right) * moves
    else:
        tests = all_tests[share]  # column << 32 | (old leaf ^ new leaf) << 16 | span << 8 | low
        for its in range(first_split + 1):
            tests[its] = 0
        for split in range(first_split, end_split):
            column, low, span = test_of(split, candidates, tree, moved)
            parent_leaf = tree.split_parent[split]
            tests[parent_leaf] = column << 32 | (parent_leaf ^ split + 1) << 16 | span << 8 | low
        for row in range(index(start), index(stop)):
            test = tests[leaf[row]]
            moves = np.uint8(bins[index(test >> 32), row] - test) > np.uint8(test >> 8)
            leaf[row] ^= np.uint16(test >> 16) * moves


@kernel
def list_sample(gradients: Array, rows: Array) -> int:
    n_rows = index(0)
    for row in range(index(gradients.shape[1])):
        rows[n_rows] = row
        n_rows += index(gradients[0, row, 1] > 0)
    return n_rows


@shared
def count_rows(
    share: int, n_shares: int, leaf: Array, rows: Array, n_leaves: int, all_counts: Array
) -> None:
    """Leave the number of `rows` in each leaf in `counts[:, 0]`, of shape (leaves, COUNTERS)."""
    start, stop = part(len(rows), share, n_shares)
    counts = all_counts[share]
    for at in range(n_leaves):
        for copy in range(COUNTERS):
            counts[at, copy] = 0
    for entry in range(index(start), index(stop)):
        counts[leaf[rows[entry]], entry % index(COUNTERS)] += 1
    for at in range(n_leaves):
        for copy in range(1, COUNTERS):
            counts[at, 0] += counts[at, copy]


@kernel
def plan_pass(
    counts: Array,
    subtracts: bool,
    batch_pairs: int,
    first_split: int,
    end_split: int,
    split_parent: Array,
    partition: Partition,
) -> None:
    """Give each new leaf its row count, its stretch of the row list and a histogram slot.

    When subtracting, the child with fewer rows takes a fresh slot and the other keeps its parent's.
    Each share's counts become its place in the list.
    """
    leaf_rows, row_start, slot, segment, segment_leaf, n_listed = partition
    for leaf in range(end_split + 1):
        segment[leaf], n_listed[leaf] = -1, 0
    for split in range(first_split, end_split):
        left, right, pair = split_parent[split], split + 1, split - first_split
        place = row_start[left]
        for side in range(2):
            child = right if side else left
            row_start[child] = place
            for share in range(len(counts)):
                counts[share, child, 0], place = place, place + counts[share, child, 0]
            leaf_rows[child] = place - row_start[child]
        built = right if leaf_rows[right] < leaf_rows[left] else left
        slot[left + right - built] = slot[left]
        for side in range(2):
            child = right if side else left
            if child == built or not subtracts:
                own = pair if subtracts else 2 * pair + side
                slot[child] = right if subtracts else 2 * (pair % batch_pairs) + side
                segment[child], segment_leaf[own], n_listed[own] = own, child, leaf_rows[child]


@shared
def list_rows(
    share: int,
    n_shares: int,
    leaf: Array,
    rows: Array,
    segment: Array,
    first_segment: int,
    end_segment: int,
    all_places: Array,
    listed_rows: Array,
    all_picked: Array,
) -> None:
    """Rows are first picked out with no branch to mispredict, then dealt to their leaves."""
    start, stop = part(len(rows), share, n_shares)
    places, picked = all_places[share], all_picked[share]
    n_segments = np.uint32(end_segment - first_segment)
    for tile_start in range(start, stop, TILE_ROWS):
        n_picked = index(0)
        for entry in range(index(tile_start), index(min(stop, tile_start + TILE_ROWS))):
            picked[n_picked] = row = rows[entry]
            n_picked += index(np.uint32(segment[leaf[row]] - first_segment) < n_segments)
        for entry in range(n_picked):
            own = leaf[picked[entry]]
            place = places[own, 0]
            listed_rows[place], places[own, 0] = picked[entry], place + 1
