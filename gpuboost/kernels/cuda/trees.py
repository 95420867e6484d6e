"""Launches the kernels that grow a tree."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuboost.kernels.cuda.launch import blocks_for, c_type
from gpuboost.kernels.layout import (
    BINS,
    LEAFWISE,
    OBLIVIOUS,
    SAMPLING_BUCKETS,
    UNIFORM,
    Array,
    Batch,
    GrowerState,
)

if TYPE_CHECKING:
    from gpuboost.kernels.cuda.backend import CudaBackend

GROUP = 32
THREADS = 256
HISTOGRAM_SHARED_BYTES = BINS * GROUP * 2 * 4  # 64 KB: all that a T4 has
MIN_HISTOGRAM_SHARE = 512
"""Rows per block. With fewer, clearing and storing its shared cells is all that it does."""
ROUTED_ROWS = 8 * THREADS
"""Per block."""
MIN_POLLED_ROWS = 200_000
"""With fewer, listing both children of each split is quicker than finding the smaller first."""
SCORING_BLOCKS = 8
"""Per multiprocessor."""
SERIAL_PAIRS = 2
"""One block scores up to this many pairs sooner than several could add up their gains."""
LEAF_SUM_CELLS = 4096
DEFAULT_SHARED_BYTES = 48 << 10


class CudaTreeKernels:
    def __init__(self, backend: "CudaBackend", state: GrowerState) -> None:
        xp, shape = backend.xp, state.shape
        self._backend, self._peers, self._shape = backend, backend.peers, shape
        padded_rows, width = state.bins.shape[1], state.candidates.candidate_low.shape[1]
        group_columns = GROUP // 2 if shape.n_tree_columns <= GROUP // 2 else GROUP
        self._groups = blocks_for(shape.n_tree_columns, group_columns)
        self._row_shares = self._count_row_shares()
        self._is_sampled = shape.subsample < 1
        leaf_type = {"Leaf": c_type(state.leaf.dtype)}
        is_plain = shape.n_planes == 1 and not state.restrictions.candidate_sign.size
        self._variants: dict[str, dict[str, Any]] = {
            "histograms.cu": {"GROUP_COLUMNS": group_columns},
            "splits.cu": {
                "POLICY": shape.policy,
                "PER_THREAD": blocks_for(width, THREADS),
                "IS_PLAIN": int(is_plain),
            },
            "routing.cu": leaf_type | {"POLICY": shape.policy},
            "leaves.cu": leaf_type,
        }
        self._checked: dict[str, dict[str, Any]] = {}

        polls = shape.n_rows >= MIN_POLLED_ROWS or not self._peers.is_alone
        pairs = (shape.n_searched, padded_rows, 2)
        by_gradient = self._is_sampled and shape.sampling != UNIFORM
        tables = state.candidates._asdict() | state.restrictions._asdict()
        self._arguments: dict[str, Any] = {
            **{name: xp.asarray(table) if table.size else None for name, table in tables.items()},
            **self._allocate_histograms(state),
            **self._allocate_gains(width),
            "n_planes": shape.n_planes,
            "headroom": shape.headroom,
            "width": width,
            "n_words": state.restrictions.owner_groups.shape[1],
            "bins": state.bins,
            "padded_rows": padded_rows,
            "leaf": state.leaf,
            **dict.fromkeys(["leaf_uint8", "leaf_uint16"])
            | {f"leaf_{state.leaf.dtype}": state.leaf},
            "row_numbers": state.row_numbers,
            "tree_columns": xp.arange(shape.n_tree_columns, dtype=np.int32),
            "bins_by_row": xp.empty((shape.n_rows, self._groups * group_columns), np.uint8),
            "gradients": xp.empty(pairs, np.int32),
            "listed_rows": xp.empty(padded_rows, np.int32),
            "listed_gradients": xp.empty(pairs, np.int32),
            "guesses": xp.empty((2 * shape.n_searched, 2), np.int32),
            "next_guesses": xp.zeros((2 * shape.n_searched, 2), np.int32),
            "guessed_totals": xp.zeros((2 * shape.n_searched, 2), np.int64),
            "leaf_step": xp.empty((shape.max_leaves, 2), np.int32),
            "leaf_stretch": xp.empty((shape.max_leaves, 2), np.int32),
            "listings": xp.empty((shape.max_leaves, 4), np.int32),
            "surplus": xp.zeros(shape.max_leaves, np.int32) if polls else None,
            "priorities": xp.empty(state.queue.queue_node.shape[1], np.uint64),
            "bucket_rows": xp.zeros(SAMPLING_BUCKETS, np.int32) if by_gradient else None,
            "chances": xp.empty(SAMPLING_BUCKETS) if by_gradient else None,
            "blocks_done": xp.zeros(1, np.uint32),
        }
        bundles: tuple[Any, ...] = (shape, *state[state._fields.index("penalties") :])
        for bundle in bundles:
            self._arguments |= bundle._asdict()
        if shape.n_tree_columns == shape.n_columns:
            self._transpose_bins()

    def _count_row_shares(self) -> int:
        """One block fills a multiprocessor. Wide data takes a few waves, which evens out the
        last."""
        tiles = self._groups * self._shape.n_planes
        return max(1, self._backend.multiprocessors * (1 if tiles <= 8 else 4) // tiles)

    def _allocate_histograms(self, state: GrowerState) -> dict[str, Any]:
        xp, shape = self._backend.xp, self._shape
        batches = [batch for batches in state.passes for batch in batches]
        max_segments = max(batch.n_segments for batch in batches)
        max_pieces = max_segments + self._row_shares - 1
        max_kept = max(
            1 if its.is_root else 2 * (its.first_pair + its.n_pairs) for its in batches if its.keeps
        )
        if shape.policy == LEAFWISE and batches[-1].keeps:
            max_kept = shape.max_leaves
        n_columns, cells = shape.n_tree_columns, (shape.n_planes, BINS, 2)
        merged = (max_segments, n_columns, *cells)
        return {
            "max_pieces": max_pieces,
            "max_segments": max_segments,
            "max_kept": max_kept,
            "pieces": xp.empty((n_columns, max_pieces, *cells), np.int32),
            "carries": xp.zeros((n_columns, max_segments, *cells), np.int32),
            "segment_pieces": xp.empty((max_segments, 2), np.int32),
            "merged": None if self._peers.is_alone else xp.empty(merged, np.int64),
            "kept": xp.empty((n_columns, max_kept, *cells), np.int64),
        }

    def _allocate_gains(self, width: int) -> dict[str, Array | None]:
        xp, shape = self._backend.xp, self._shape
        is_oblivious, level = shape.policy == OBLIVIOUS, (shape.n_tree_columns, width)
        are_stored = is_oblivious and self._pair_shares(shape.batch_pairs) > 1
        return {
            "gains": xp.empty((2 * shape.batch_pairs, *level), np.float32) if are_stored else None,
            "level_gains": xp.empty(level, np.float32) if is_oblivious else None,
            "column_blocks_done": xp.zeros(level[0], np.uint32) if are_stored else None,
        }

    def _launch(
        self, file: str, kernel: str, grid: tuple[int, ...], batch: Batch | None = None, **own: Any
    ) -> None:
        threads, shared_bytes = own.pop("threads", THREADS), own.pop("shared_bytes", 0)
        module = self._backend.module(file, **self._variants.get(file, {}))
        if kernel not in self._checked:
            self._checked[kernel] = module.check(kernel, self._arguments)
        own = own if batch is None else vars(batch) | own
        module.launch(kernel, grid, threads, own, shared_bytes, self._checked[kernel])

    def _row_blocks(self, sharing: int = 1) -> int:
        return self._backend.streaming_blocks(self._shape.n_rows, sharing=sharing)

    def _transpose_bins(self) -> None:
        grid = (blocks_for(self._shape.n_rows, 128), self._groups)
        self._launch("histograms.cu", "transpose_bins", grid)

    def sketch(self, derivatives: Array, sketched: Array) -> None:
        arguments = {"derivatives": derivatives, "sketched": sketched}
        scale = self._shape.n_searched**-0.5
        self._launch("gradients.cu", "sketch", (self._row_blocks(),), scale=scale, **arguments)

    def start_tree(self, derivatives: Array, largest: Array, totals: Array) -> None:
        shape = self._shape
        if shape.n_tree_columns < shape.n_columns:
            self._launch(
                "gradients.cu", "draw_columns", (blocks_for(shape.n_tree_columns, THREADS),)
            )
            self._transpose_bins()
        arguments = {"derivatives": derivatives, "largest": largest, "totals": totals}
        self._measure(arguments)
        if self._arguments["chances"] is not None:
            self._plan_sampling(arguments)
        grid = (self._row_blocks(shape.n_searched) + 1, shape.n_searched)
        self._launch("gradients.cu", "quantize", grid, **arguments)

    def _measure(self, arguments: dict[str, Array]) -> None:
        n_outputs, values = self._shape.n_searched, arguments["derivatives"]
        self._launch(
            "gradients.cu", "survey", (self._row_blocks(n_outputs), n_outputs), **arguments
        )
        self._peers.maximum(arguments["largest"])
        grid = (self._row_blocks(len(values)), len(values))
        self._launch("sums.cu", "sum_fixed_point", grid, values=values, absolute=True, **arguments)
        self._peers.add(arguments["totals"])

    def _plan_sampling(self, arguments: dict[str, Array]) -> None:
        kernel, is_alone = ("gradients.cu", "plan_sampling"), self._peers.is_alone
        self._launch(*kernel, (self._row_blocks(),), None, plans=is_alone, **arguments)
        if not is_alone:
            self._peers.add(self._arguments["bucket_rows"])
            self._launch(*kernel, (1,), None, plans=True, n_rows=0, **arguments)

    def build_histograms(self, batch: Batch) -> None:
        is_listed = self._is_sampled or not batch.is_root
        if self._is_sampled and batch.is_root:
            self._launch(
                "routing.cu", "list_sample", (blocks_for(self._shape.n_rows, ROUTED_ROWS),)
            )
        listed = {"gradients": self._arguments["listed_gradients"]}
        self._launch(
            "histograms.cu",
            "build_histograms",
            (self._groups, self._row_shares, self._shape.n_planes),
            batch,
            threads=1024,
            shared_bytes=HISTOGRAM_SHARED_BYTES,
            min_share=MIN_HISTOGRAM_SHARE,
            **(listed if is_listed else {"listed_rows": None}),
        )
        if not self._peers.is_alone:
            grid = (self._shape.n_tree_columns, batch.n_segments, self._shape.n_planes)
            self._launch("histograms.cu", "merge_pieces", grid)
            self._peers.add(self._arguments["merged"][: batch.n_segments])

    def _pair_shares(self, n_pairs: int) -> int:
        """How many blocks share a column's pairs. Wide data has blocks enough without."""
        if n_pairs <= SERIAL_PAIRS:
            return 1
        resident = SCORING_BLOCKS * self._backend.multiprocessors
        return max(1, min(n_pairs, resident // self._shape.n_tree_columns))

    def find_splits(self, batch: Batch) -> None:
        grid = (self._shape.n_tree_columns, self._pair_shares(batch.n_pairs))
        self._launch("splits.cu", "find_splits", grid, batch)

    def route(self, is_root: bool, next_batch: Batch | None) -> None:
        bins, leaf = self._arguments["bins"], self._arguments["leaf"]
        if next_batch is None:
            self.follow(bins, leaf, None, is_root)
            return
        surplus = self._arguments["surplus"] if next_batch.subtracts else None
        if surplus is not None:
            self._peers.add(surplus)  # so that all list the same child
        grid = (blocks_for(len(leaf), ROUTED_ROWS),)
        self._launch("routing.cu", "route_and_list", grid, is_root=is_root, surplus=surplus)

    def follow(self, bins: Array, leaf: Array, moved: Array | None, is_root: bool) -> None:
        rows = {"bins": bins, "padded_rows": len(leaf), "leaf": leaf, "moved": moved}
        grid = (blocks_for(len(leaf), ROUTED_ROWS),)
        self._launch("routing.cu", "route", grid, is_root=is_root, **rows)

    def sum_leaves(self, derivatives: Array, is_refit: bool = False) -> None:
        shape, leaf_sums = self._shape, self._arguments["leaf_sums"]
        were_searched = not (is_refit or self._is_sampled or shape.n_searched < shape.n_outputs)
        # Few blocks, since each ends with an atomic add per leaf.
        blocks = self._backend.streaming_blocks(shape.n_rows, 1024, sharing=4 * len(leaf_sums))
        self._launch(
            "leaves.cu",
            "sum_leaves",
            (blocks, len(leaf_sums)),
            threads=1024,
            derivatives=derivatives,
            gradients=self._arguments["gradients"] if were_searched else None,
            copies=min(32, max(1, LEAF_SUM_CELLS >> (shape.max_leaves - 1).bit_length())),
        )
        self._peers.add(leaf_sums)

    def settle_leaves(
        self, rate: float, is_refit: bool = False, values: Array | None = None
    ) -> None:
        sums = sum(self._arguments[name].nbytes for name in ("node_sums", "left_sums", "ranges"))
        n_bytes = sums + 6 * 4 * self._shape.max_leaves
        fits_shared = n_bytes <= DEFAULT_SHARED_BYTES
        self._launch(
            "leaves.cu",
            "settle_leaves",
            (1,),
            shared_bytes=n_bytes * fits_shared,
            fits_shared=fits_shared,
            rate=rate,
            is_refit=is_refit,
            values=values,
        )

    def add_leaves(self, leaf: Array, scores: Array) -> None:
        n_outputs, n_rows = scores.shape
        grid = (self._backend.streaming_blocks(n_rows, sharing=n_outputs), n_outputs)
        self._launch("leaves.cu", "add_leaves", grid, leaf=leaf, scores=scores, n_rows=n_rows)
