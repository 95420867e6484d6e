"""Keeps what each round leaves on the device until the host next looks, and decodes the trees."""

import numpy as np

from gpuboost.backend import Array, Backend
from gpuboost.data.splits import Splits
from gpuboost.model.forest import EVERY_LEAF, Forest, offsets

MAX_JOURNAL_BYTES = 16 << 20
MAX_JOURNAL_ROUNDS = 512


def journal_capacity(record_bytes: int) -> int:
    return max(1, min(MAX_JOURNAL_ROUNDS, MAX_JOURNAL_BYTES // record_bytes))


class Journal:
    """Copies of one buffer. Their count is on the device, so that a graph can make them."""

    def __init__(self, backend: Backend, record: Array, layout: np.dtype, capacity: int) -> None:
        self._backend, self._record, self._layout = backend, record.view(np.int64), layout
        self._copies = backend.xp.empty((capacity, len(self._record)), np.int64)
        self.n_copies = backend.xp.zeros(1, np.int64)

    def append(self) -> None:
        self._copies[self.n_copies] = self._record
        self.n_copies += 1

    def drain(self) -> np.ndarray:
        """The records since the last call. Waits for the device."""
        copies = self._backend.to_host(self._copies[: self._backend.to_host(self.n_copies)[0]])
        self.n_copies.fill(0)
        return copies.copy().view(self._layout)[:, 0]


def decode_trees(
    records: np.ndarray, splits: Splits, base_scores: np.ndarray, is_oblivious: bool
) -> Forest:
    """Restate `Tree` records in the user's terms, with their splits in order of rank."""
    rank = records["split_rank"]
    n_kept = (rank > 0).sum(axis=1, dtype=np.int32)
    tree, split = np.nonzero(rank)
    # A kept split's right leaf takes the split's rank as its number.
    new_leaf = np.hstack([np.zeros((len(rank), 1), np.int32), rank])
    source_leaf = np.zeros(n_kept.sum() + len(rank), np.intp)
    source_leaf[offsets(n_kept + 1)[tree] + rank[tree, split]] = split + 1
    leaf_tree = np.repeat(np.arange(len(rank)), n_kept + 1)
    if is_oblivious:  # a level's splits are all alike, so keep the first of each: 0, 1, 3, 7, ...
        is_first = split & (split + 1) == 0
        tree, split = tree[is_first], split[is_first]
        parent = np.full(len(tree), EVERY_LEAF, np.int32)
    else:
        split = source_leaf[source_leaf > 0] - 1
        parent = new_leaf[tree, records["split_parent"][tree, split]]
    return Forest(
        base_scores=base_scores,
        n_splits=np.bincount(tree, minlength=len(rank)).astype(np.int32),
        parent=parent,
        **splits.describe(
            records["split_column"][tree, split], records["split_candidate"][tree, split]
        ),
        gain=records["split_gain"][tree, split],
        leaf_values=records["leaf_values"][leaf_tree, :, source_leaf],
        leaf_cover=records["leaf_cover"][leaf_tree, source_leaf],
    )
