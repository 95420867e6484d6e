"""The arrays that kernels share with the pipeline. Both backends read exactly these layouts.

A tree grows in *passes*. Split number `s` takes one leaf: its left rows keep that leaf's number
and its right rows become leaf `s + 1`. The splits of the latest pass are the *frontier*, and
their two leaves are its *children*. A *plane* is one (gradient, Hessian) pair per row: there is
one per output, and one more of (0, 1) when rows have to be counted.
"""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""

BINS = 256
MAX_CANDIDATES = 2 * BINS
ROW_PADDING = 32
"""Columns of bins are padded to a multiple of this many rows, so kernels load whole vectors."""
MAX_BATCH_PAIRS = 128
"""So that a batch's per-child counters fit in a CUDA block's shared memory."""
TREE_BLOCK = 32
"""Predictions sum blocks of this many trees, then the blocks, whatever the device or batch."""
PREDICTION_BINS = 128
"""Prediction bins leave a byte's top bit free, which lets CUDA test four rows with two adds."""

DISTINCT_SLOTS = 512
EMPTY_SLOT = np.iinfo(np.int64).min

MIN_EXPONENT = -900
"""Fixed-point scales stop here, so that they and their inverses stay normal float64 numbers."""
FEW_ROWS = 256
"""So few that sums which wrap cost nothing, and gradients may use all their bits."""
MIN_GAIN = 2.0**-60
"""In fixed-point units. CUDA flushes float32 denormals to zero; this keeps them out of play."""
ROUNDING_CHARGE = 2.0**-40
"""The share of a node's own worth that a split must gain, or it has only found rounding error."""


def padded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def rows_per_chunk(row_bytes: int, chunk_bytes: int) -> int:
    return max(1, chunk_bytes // (row_bytes * ROW_PADDING)) * ROW_PADDING


class BinEdges(NamedTuple):
    """How to make byte columns: a value's bin is 1 plus the number of edges below it."""

    source: Array  # int32 (columns,): the input column that each byte column reads
    edges: Array  # float (columns, BINS): ascending, padded with +inf
    missing_bin: Array  # uint8 (columns,): the bin that NaN takes


class DistinctValues(NamedTuple):
    """One hash set per column, abandoned once it holds BINS values."""

    slots: Array  # int64 (columns, DISTINCT_SLOTS): the values' bits, or EMPTY_SLOT
    n_distinct: Array  # int32 (columns,)
    has_missing: Array  # int32 (columns,)


class Candidates(NamedTuple):
    """The splits on offer. A row goes left when `uint8(bin - low) <= span`."""

    n_bins: Array  # int32 (columns,)
    n_candidates: Array  # int32 (columns,)
    candidate_low: Array  # uint8 (columns, width)
    candidate_span: Array  # uint8 (columns, width)


class Restrictions(NamedTuple):
    """Optional tables by column and candidate. Those not in use are empty."""

    candidate_sign: Array  # int8: +1 if the right side's value may not be lower, -1 if not higher
    candidate_family: Array  # int32: first << 16 | count. One of each family is drawn, if any.
    candidate_owner: Array  # int32: its row of `owner_groups`
    owner_groups: Array  # uint64 (owners, words): a bit for each interaction group that holds it


class Penalties(NamedTuple):
    """Regularisation, in the user's units."""

    reg_lambda: float
    reg_alpha: float
    gamma: float
    min_child_weight: float
    min_child_samples: int
    max_step: float


class Lottery(NamedTuple):
    """What the host sets before each round. Every random draw is a hash that starts from `draw`."""

    draw: Array  # uint64 (1,)
    noise: Array  # float64 (1,): the strength of the noise on split scores


# What a draw is for.
ROW_DRAW, TREE_DRAW, LEVEL_DRAW, NODE_DRAW, THRESHOLD_DRAW, NOISE_DRAW, SKETCH_DRAW = range(7)
# Growth policies, and ways of sampling rows.
OBLIVIOUS, DEPTHWISE, LEAFWISE = range(3)
UNIFORM, GOSS, MVS = range(3)

MAGNITUDE_SHIFT = 50
"""Rows are sampled by the leading bits of their gradient's size: four buckets to an octave."""
SAMPLING_BUCKETS = 256
"""Sampling tells this many buckets apart, down from the largest. Lower ones count as the last."""
LEAST_KEPT_SHARE = 0.25
"""Of `subsample`. No row's chance is lower, which bounds its weight."""
MAX_SKETCH = 8
MAX_COUNTED_QUERY = 4096
"""CUDA orders a query up to this long by counting. A longer one needs a sort, outside the graph."""
THRESHOLD_NOISE = 0.5
"""The noise on a score is one draw for its column, plus this much of one for its threshold."""


class Tree(NamedTuple):
    """What a round leaves behind for the model."""

    n_splits: Array  # int32 (1,)
    split_parent: Array  # int32 (leaves,): the leaf that each split divided
    split_column: Array  # int32 (leaves,)
    split_candidate: Array  # int32 (leaves,)
    split_rank: Array  # int32 (leaves,): its place in the final tree, from 1, or 0 if pruned
    split_gain: Array  # float64 (leaves,): in an oblivious tree, the gain of the whole level
    leaf_values: Array  # float64 (outputs, leaves): shrinkage included
    leaf_cover: Array  # float64 (leaves,): the Hessian sum of the leaf's rows
    largest: Array  # int64 (2 * outputs,): float64 bits of the largest |gradient| and Hessian


class Search(NamedTuple):
    """The fixed-point units in which a round's splits are scored."""

    steps: Array  # float64 (searched outputs, 2): what one unit of gradient and Hessian is worth
    rules: Array  # float32 (planes, N_RULES): the penalties in those units
    floors: Array  # int64 (planes,): the least Hessian sum of a child
    gain_step: Array  # float64 (1,): what one unit of a scored gain is worth
    bounds: Array  # float32 (planes, leaves, 2): on each leaf's value, under monotone constraints


# Columns of `Search.rules`. GAMMA and NOISE are read from the first plane only.
LAMBDA, ALPHA, MAX_STEP, GAIN_WEIGHT, GAMMA, NOISE = range(6)
N_RULES = 6


class Frontier(NamedTuple):
    """What choosing splits keeps track of. Arrays are by leaf unless they say otherwise."""

    frontier_start: Array  # int32 (1,): the latest pass's first split
    n_sampled: Array  # int32 (1,): the root's rows, if they are sampled
    n_passes: Array  # int32 (1,)
    pass_start: Array  # int32, by pass
    best_key: Array  # uint64: score bits above the inverted candidate number
    leaf_depth: Array  # int32
    leaf_path: Array  # uint64: a hash of the turns from the root, for the node's own draws
    leaf_barred: Array  # uint64 (leaves, words): the interaction groups that its path has left


class Queue(NamedTuple):
    """Leaf-wise growth: the splits known so far, in best-first order and cut off at the limit.

    Node 0 is the root, and split `s` has the children `2s + 1` and `2s + 2`. The arrays are
    (2, length), so that a pass can write the new order beside the old.
    """

    queue_length: Array  # int32 (1,)
    queue_node: Array  # int32
    queue_gain: Array  # float32
    queue_split: Array  # int32: 1 + the split's number once it is made, and 0 until then


class Settling(NamedTuple):
    """Working space for the leaves' values. Planes here are all the outputs and the row count."""

    totals: Array  # int64 (2 * outputs, 2): fixed-point sums of |gradient|, Hessian and squares
    leaf_sums: Array  # int64 (planes, leaves, 2)
    node_sums: Array  # float64 (planes, leaves, 2)
    left_sums: Array  # float64 (planes, leaves, 2): by split
    ranges: Array  # float64 (outputs, leaves, 3): the least, actual and greatest value
    split_is_open: Array  # int32: its children pass the floors
    split_is_live: Array  # int32: it, or a split below it, is open
    leaf_group: Array  # int32: the first leaf of the subtree without open splits that it is in


class ObliviousTests(NamedTuple):
    """Oblivious trees over prediction bins. Level `d` sets bit `d` of the leaf's number."""

    tests: Array  # int32 (trees, depth, 4): column, low, span and padding
    leaf_start: Array  # int64 (trees,)
    leaf_values: Array  # float64 (outputs, all leaves)


class NodeTests(NamedTuple):
    """Trees of any shape over prediction bins. A leaf is a node that leads to itself."""

    nodes: Array  # uint32 (nodes, 2): column << 14 | low << 7 | span, and the left child
    root: (
        Array  # int64 (trees,): a child is numbered from its tree's root, the right after the left
    )
    node_values: Array  # float64 (outputs, nodes)


MAX_PATH_PLAYERS = 64


class Paths(NamedTuple):
    """Routes from a root to a leaf, for SHAP. A *player* is one of the user's columns on a path."""

    path_start: Array  # int64 (paths + 1,): its players, in ascending order of column
    path_values: Array  # float64 (paths, outputs)
    player_column: Array  # int32 (players,)
    player_share: Array  # float64 (players,): the share of the cover that follows its steps
    player_start: Array  # int64 (players + 1,): its steps
    steps: Array  # uint32 (steps, 2): a test packed as in `NodeTests`, and 1 if the path goes right
    quadrature: Array  # float64 (n + 1, n, 2): row q has the q Gauss-Legendre points and weights
    shap_step: Array  # float64 (outputs,): no result is more than 2^62 of these


class GrowerShape(NamedTuple):
    """What is fixed for a whole fit."""

    policy: int
    n_rows: int
    n_all_rows: int  # on all the workers
    n_outputs: int
    n_searched: int  # the outputs, or the columns of their sketch
    counts_rows: bool
    max_depth: int
    max_leaves: int  # counting those that leaf-wise growth tries and prunes
    max_kept_splits: int
    n_slots: int  # histograms held at once
    batch_pairs: int  # frontier splits whose children are searched at once
    n_columns: int
    n_tree_columns: int  # drawn from all of them
    n_level_columns: int  # drawn from the tree's
    n_node_columns: int  # drawn from the level's
    sampling: int
    subsample: float

    @property
    def n_planes(self) -> int:
        return self.n_searched + self.counts_rows

    @property
    def headroom(self) -> int:
        """Bits left free in a fixed-point gradient for the weight of a sampled row."""
        return (
            0 if self.subsample == 1 else math.ceil(-math.log2(self.subsample * LEAST_KEPT_SHARE))
        )


@dataclass(frozen=True)
class Batch:
    """The children of some consecutive frontier splits, searched together."""

    first_pair: int
    n_pairs: int  # an upper limit: the frontier's true length is known only to the device
    is_root: bool
    is_last: bool  # of its pass
    subtracts: bool  # builds the smaller child of each pair, and derives the other
    keeps: bool  # the next pass will subtract from these histograms

    @property
    def segments_per_pair(self) -> int:
        return 1 if self.subtracts or self.is_root else 2

    @property
    def n_segments(self) -> int:
        """The children that are built from rows."""
        return self.n_pairs * self.segments_per_pair


class GrowerState(NamedTuple):
    """What the grower shares with its kernels. From `tree` on, zeros are a tree of one leaf."""

    shape: GrowerShape
    bins: Array  # uint8 (columns, padded rows)
    leaf: Array  # uint8 or uint16 (padded rows,)
    row_numbers: Array | None  # int64 (rows,): among all the workers' rows, if there are others
    candidates: Candidates  # on the host
    restrictions: Restrictions  # on the host
    passes: list[list[Batch]]
    penalties: Penalties
    lottery: Lottery
    tree: Tree
    search: Search
    frontier: Frontier
    queue: Queue
    settling: Settling


class Queries(NamedTuple):
    """Rows in runs of one query each."""

    query_start: Array  # int32 (queries + 1,)
    row_query: Array  # int32 (rows,)
    longest: int


def leaf_dtype(max_leaves: int) -> type[np.unsignedinteger]:
    return np.uint8 if max_leaves <= 256 else np.uint16


def carve(xp: ModuleType, layout: np.dtype) -> tuple[Array, dict[str, Array]]:
    """Allocate one zeroed buffer, and view it as the fields of a structured dtype.

    A single launch then clears or copies all of them.
    """
    buffer = xp.zeros(layout.itemsize, np.uint8)
    views = {}
    for name, (field, offset, *_) in (layout.fields or {}).items():
        raw = buffer[offset : offset + field.itemsize]
        views[name] = raw.view(field.base).reshape(field.shape)
    return buffer, views
