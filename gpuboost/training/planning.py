"""The sizes, passes and buffers of a grower, worked out once for a whole run."""

import numpy as np

from gpuboost.backend import Backend
from gpuboost.kernels.layout import (
    LEAFWISE,
    MAX_BATCH_PAIRS,
    N_RULES,
    Batch,
    Candidates,
    Frontier,
    GrowerShape,
    Queue,
    Search,
    Settling,
    Tree,
)
from gpuboost.training.settings import Settings

SKETCH_COLUMNS = 5
ROOT = Batch(first_pair=0, n_pairs=1, is_root=True, is_last=True, subtracts=False, keeps=True)


def count_searched(n_outputs: int, settings: Settings) -> int:
    """A sketch has no values to keep in order, so monotone constraints rule it out."""
    if n_outputs <= settings.max_searched_outputs or settings.constraints.signs is not None:
        return n_outputs
    return min(SKETCH_COLUMNS, settings.max_searched_outputs)


def plan_shape(
    backend: Backend,
    settings: Settings,
    candidates: Candidates,
    n_rows: int,
    n_all_rows: int,
    n_outputs: int,
) -> GrowerShape:
    n_columns = [len(candidates.n_bins)]
    for share in (settings.colsample_bytree, settings.colsample_bylevel, settings.colsample_bynode):
        n_columns.append(max(1, round(share * n_columns[-1])))
    n_searched = count_searched(n_outputs, settings)
    counts_rows = settings.penalties.min_child_samples > 1
    slot_bytes = (n_searched + counts_rows) * backend.histogram_bytes(candidates, n_columns[1])
    affordable = max(2, min(backend.peers.gather(backend.histogram_budget)) // slot_bytes)

    if settings.policy == LEAFWISE:
        n_kept = min(settings.max_leaves, 1 << min(settings.max_depth, 16))
        # Room for splits that are tried and pruned, given up first to keep subtraction.
        max_leaves = min(4 * n_kept, affordable) if affordable >= 1.25 * n_kept else 4 * n_kept
        max_leaves = min(max_leaves, 256) if n_kept <= 128 else max_leaves
        n_slots = min(max_leaves, affordable)
        batch_pairs = min(MAX_BATCH_PAIRS, n_slots // 2, n_kept - 1)
    else:
        n_kept = max_leaves = 1 << settings.max_depth
        n_slots = max(2, min(max_leaves // 2, affordable))
        batch_pairs = min(MAX_BATCH_PAIRS, n_slots // 2)
    return GrowerShape(
        settings.policy,
        n_rows,
        n_all_rows,
        n_outputs,
        n_searched,
        counts_rows,
        settings.max_depth,
        max_leaves,
        n_kept - 1,
        n_slots,
        batch_pairs,
        n_columns[0],
        n_columns[1],
        n_columns[2],
        n_columns[3],
        settings.sampling,
        settings.subsample,
    )


def plan_passes(shape: GrowerShape) -> list[list[Batch]]:
    """Histograms that do not all fit are built from rows, a batch at a time.

    Leaf-wise growth has two passes, and repeats the second.
    """
    if shape.policy == LEAFWISE:
        subtracts = shape.max_leaves <= shape.n_slots
        return [[ROOT], [Batch(0, shape.batch_pairs, False, True, subtracts, subtracts)]]

    def fits(level: int) -> bool:
        return level < shape.max_depth and 1 << level <= shape.n_slots

    passes = [[ROOT]]
    for level in range(1, shape.max_depth):
        n_pairs = 1 << (level - 1)
        passes.append([])
        for first in range(0, n_pairs, shape.batch_pairs):
            size = min(shape.batch_pairs, n_pairs - first)
            is_last = first + size == n_pairs
            passes[-1].append(Batch(first, size, False, is_last, fits(level), fits(level + 1)))
    return passes


def state_layouts(shape: GrowerShape, n_words: int) -> tuple[np.dtype, np.dtype]:
    """The structured dtypes of a `Tree`, and of a `Tree` followed by the rest of a round's
    state."""
    leaves, outputs = shape.max_leaves, shape.n_outputs
    leaf_planes = (outputs + shape.counts_rows, leaves, 2)
    queue = (2, shape.max_kept_splits if shape.policy == LEAFWISE else 1)
    one = (np.int32, (1,))
    unusual = {
        "n_splits": one,
        "split_gain": (np.float64, (leaves,)),
        "leaf_values": (np.float64, (outputs, leaves)),
        "leaf_cover": (np.float64, (leaves,)),
        "largest": (np.int64, (2 * outputs,)),
        "steps": (np.float64, (shape.n_searched, 2)),
        "rules": (np.float32, (shape.n_planes, N_RULES)),
        "floors": (np.int64, (shape.n_planes,)),
        "gain_step": (np.float64, (1,)),
        "bounds": (np.float32, (shape.n_planes, leaves, 2)),
        "frontier_start": one,
        "n_sampled": one,
        "n_passes": one,
        "best_key": (np.uint64, (leaves,)),
        "leaf_path": (np.uint64, (leaves,)),
        "leaf_barred": (np.uint64, (leaves, max(1, n_words))),
        "queue_length": one,
        "queue_node": (np.int32, queue),
        "queue_gain": (np.float32, queue),
        "queue_split": (np.int32, queue),
        "totals": (np.int64, (2 * outputs, 2)),
        "leaf_sums": (np.int64, leaf_planes),
        "node_sums": (np.float64, leaf_planes),
        "left_sums": (np.float64, leaf_planes),
        "ranges": (np.float64, (outputs, leaves, 3)),
    }

    def layout(*bundles: type) -> np.dtype:
        names = [name for bundle in bundles for name in bundle.__annotations__]
        return np.dtype(
            [(name, *unusual.get(name, (np.int32, (leaves,)))) for name in names], align=True
        )

    return layout(Tree), layout(Tree, Search, Frontier, Queue, Settling)
