"""The working space for growing trees, and the calls of the kernels that use it."""

import numpy as np

from gpuboost.kernels.cpu import binning, choosing, gradients, histograms, leaves, routing, scoring
from gpuboost.kernels.cpu.histograms import BATCH_ROWS, PIECE_WORDS, STRIP_WORDS, WORD_COLUMNS
from gpuboost.kernels.cpu.keys import Judge
from gpuboost.kernels.cpu.team import Team
from gpuboost.kernels.layout import (
    BINS,
    DEPTHWISE,
    MAX_CANDIDATES,
    OBLIVIOUS,
    SAMPLING_BUCKETS,
    UNIFORM,
    Array,
    Batch,
    GrowerState,
    padded,
)
from gpuboost.kernels.protocol import Backend, sum_over_workers

RUN_CANDIDATES = 256
NOT_MOVED = np.empty((0, 0), np.int32)
NO_VALUES = np.empty((0, 0))


def _offsets(counts: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def count_cells(n_bins: np.ndarray, n_columns: int) -> int:
    """The most that any `n_columns` take. Each padding column has a cell, which is never read."""
    return int(np.sort(n_bins)[-n_columns:].sum()) + WORD_COLUMNS


class CpuTreeKernels:
    def __init__(self, backend: Backend, team: Team, state: GrowerState) -> None:
        self._backend, self._team, self._peers, self._state = backend, team, backend.peers, state
        self._tree_columns = np.arange(state.shape.n_tree_columns, dtype=np.int32)
        self._frontier = range(0)  # its splits
        self._allocate_for_rows()
        self._allocate_for_histograms()
        self._allocate_for_scoring()
        if state.shape.n_tree_columns == state.shape.n_columns:
            self._lay_out_columns()

    def _for_each_thread(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        return np.zeros((self._team.n_threads, *shape), dtype)

    def _allocate_for_rows(self) -> None:
        shape = self._state.shape
        self._gradients = np.empty((shape.n_searched, shape.n_rows, 2), np.int32)
        self._sample = self._all_rows = np.arange(shape.n_rows, dtype=np.uint32)
        self._buckets = np.zeros(shape.n_rows, np.uint8) if shape.subsample < 1 else None
        self._chances = np.full(SAMPLING_BUCKETS, shape.subsample)
        self._by_leaf = np.zeros((len(routing.Partition._fields), shape.max_leaves), np.int32)
        self._partition = routing.Partition(*self._by_leaf)
        self._listed_rows = np.empty(shape.n_rows, np.uint32)
        self._picked = self._for_each_thread((routing.TILE_ROWS,), np.uint32)
        is_oblivious = shape.policy == OBLIVIOUS
        self._tests = None if is_oblivious else self._for_each_thread((shape.max_leaves,), np.int64)
        # Counting and listing must share the rows out alike, so they declare the same work.
        self._row_work = 0.7 * shape.n_rows
        n_shares = self._team.count_shares(self._row_work)
        self._counts = np.empty((n_shares, shape.max_leaves, routing.COUNTERS), np.uint32)
        n_shares = self._team.count_shares(self._row_work * shape.n_outputs)
        self._leaf_sums = np.empty((n_shares, *self._state.settling.leaf_sums.shape), np.int64)
        pairs = self._for_each_thread((leaves.TILE_ROWS, 2), np.int32)
        self._leaf_terms = pairs.view(np.int64).reshape(len(pairs), -1), pairs

    def _allocate_for_histograms(self) -> None:
        shape = self._state.shape
        n_words = padded(shape.n_tree_columns, WORD_COLUMNS) // WORD_COLUMNS
        self._words_by_row = np.zeros((shape.n_rows + PIECE_WORDS, n_words), np.uint32)
        cells = (
            shape.n_planes,
            count_cells(self._state.candidates.n_bins, shape.n_tree_columns),
            2,
        )
        self.histograms = np.empty((shape.n_slots, *cells), np.int64)
        # Wide data is shared out by column, and narrow data by row, with a spare histogram each.
        self._shares_columns = n_words >= 16 * self._team.n_threads
        self._spares = self._for_each_thread((0, 0, 2) if self._shares_columns else cells, np.int64)
        self._spare_slots = self._for_each_thread((), np.int64)
        self._gathered = (
            self._for_each_thread((STRIP_WORDS // PIECE_WORDS, BATCH_ROWS, PIECE_WORDS), np.uint32),
            self._for_each_thread((BATCH_ROWS, 2), np.int64),
        )

    def _allocate_for_scoring(self) -> None:
        state, shape = self._state, self._state.shape
        _, n_candidates, low, span = state.candidates
        position = np.arange(low.shape[1])
        self._is_real = position < n_candidates[:, None]
        self._is_plain = (((low == 0) & (span == position + 1)) | ~self._is_real).all(axis=1)
        self._level_gains = (
            np.empty(n_candidates.sum(), np.float32) if shape.policy == OBLIVIOUS else None
        )
        longest_run = RUN_CANDIDATES + MAX_CANDIDATES + 16
        self._scratch = scoring.Scratch(
            before=self._for_each_thread((BINS + 8, 2), np.int64),
            left=self._for_each_thread((2, longest_run), np.int64),
            gains=self._for_each_thread((longest_run,), np.float32),
            verdicts=self._for_each_thread((longest_run,), np.int32),
            keys=self._for_each_thread((shape.max_leaves + 8,), np.int64),
        )
        named = {**state.restrictions._asdict(), **state.frontier._asdict(), **shape._asdict()}
        named |= {
            "draw": state.lottery.draw,
            "rules": state.search.rules,
            "tree_columns": self._tree_columns,
        }
        self._judge = Judge(*(named[name] for name in Judge._fields))

    def _lay_out_columns(self) -> None:
        state, columns = self._state, self._tree_columns
        words = self._words_by_row
        self._team.run(
            binning.transpose_bins, words.size, state.bins, columns, state.shape.n_rows, words
        )
        n_bins = np.ones(words.shape[1] * WORD_COLUMNS, np.int64)
        n_bins[: len(columns)] = state.candidates.n_bins[columns]
        n_candidates = state.candidates.n_candidates[columns]
        work = _offsets(n_candidates + 2)  # a column costs at least its bins
        runs = np.flatnonzero(np.diff(work[:-1] // RUN_CANDIDATES, prepend=-1, append=-1))
        self._layout = scoring.ColumnLayout(
            _offsets(n_bins), _offsets(n_candidates), self._is_plain[columns], runs
        )
        self._scoring_work = 1.5 * int(n_candidates.sum()) * state.shape.n_planes  # for a node
        signs = state.restrictions.candidate_sign
        self._signs = signs[columns][self._is_real[columns]] if signs.size else None

    def sketch(self, derivatives: Array, sketched: Array) -> None:
        scale, draw = self._state.shape.n_searched**-0.5, self._state.lottery.draw
        self._team.run(gradients.sketch, 0.5 * derivatives.size, derivatives, scale, draw, sketched)

    def start_tree(self, derivatives: Array, largest: Array, totals: Array) -> None:
        state, shape, (draw, noise) = self._state, self._state.shape, self._state.lottery
        sum_over_workers(self._backend, derivatives, largest, totals, absolute=True)
        if shape.n_tree_columns < shape.n_columns:
            gradients.draw_columns(draw, shape.n_columns, self._tree_columns)
            self._lay_out_columns()
        if shape.subsample < 1 and shape.sampling != UNIFORM:
            counts = self._for_each_thread((SAMPLING_BUCKETS,), np.int64)
            self._team.run(
                gradients.find_buckets,
                0.5 * derivatives.size,
                derivatives,
                largest,
                self._buckets,
                counts,
            )
            bucket_rows = counts.sum(axis=0)
            self._peers.add(bucket_rows)
            self._chances = gradients.plan_sampling(bucket_rows, shape.sampling, shape.subsample)
        gradients.set_rules(
            shape.n_all_rows,
            largest,
            totals,
            shape.headroom,
            noise[0],
            state.penalties,
            state.search,
        )
        packed = self._gradients.view(np.int64).reshape(shape.n_searched, shape.n_rows)
        arguments = (derivatives, largest, state.search.steps, draw, self._buckets, self._chances)
        self._team.run(gradients.quantize, 0.6 * packed.size, *arguments, state.row_numbers, packed)
        if shape.subsample < 1:
            self._sample = self._all_rows[: routing.list_sample(self._gradients, self._all_rows)]
        self._frontier = range(0)
        self._by_leaf.fill(0)
        self._partition.leaf_rows[0] = self._partition.n_listed[0] = len(self._sample)

    def build_histograms(self, batch: Batch) -> None:
        if not batch.is_root and batch.first_pair >= len(self._frontier):
            return
        if self._peers.is_alone:
            self._build_own(batch)
            return
        splits = self._frontier[batch.first_pair :][: batch.n_pairs]
        first_slot = splits.start + 1 if batch.subtracts else 0
        n_slots = 1 if batch.is_root else len(splits) * batch.segments_per_pair
        built = self.histograms[first_slot : first_slot + n_slots]
        built.fill(0)  # the kernel does not touch a child that has no rows here
        self._build_own(batch)
        self._peers.add(built, *([self._partition.leaf_rows[:1]] if batch.is_root else []))

    def _build_own(self, batch: Batch) -> None:
        state = self._state
        first_segment = batch.first_pair * batch.segments_per_pair
        segments = (first_segment, first_segment + batch.n_segments)
        if not batch.is_root:
            rows = (state.leaf, self._sample, self._partition.segment, *segments)
            self._team.run(
                routing.list_rows,
                self._row_work,
                *rows,
                self._counts,
                self._listed_rows,
                self._picked,
            )
        n_shares = self._team.run(
            histograms.build_histograms,
            self._words_by_row.size * state.shape.n_planes * (1.0 if batch.is_root else 0.4),
            self._shares_columns,
            *segments,
            self._partition,
            self._sample if batch.is_root else self._listed_rows,
            self._words_by_row,
            self._layout.first_cell,
            self._gradients,
            self.histograms,
            self._spares,
            self._spare_slots,
            *self._gathered,
        )
        if n_shares > 1 and not self._shares_columns:
            spares = self._spares[:n_shares]
            arguments = (spares, self._layout.first_cell[-1], self._spare_slots, self.histograms)
            self._team.run(histograms.add_spares, 0.3 * spares.size, *arguments)

    def find_splits(self, batch: Batch) -> None:
        self._score_splits(batch)
        if batch.is_last:
            self._choose_splits(batch)

    def _score_splits(self, batch: Batch) -> None:
        state, splits = self._state, self._frontier[batch.first_pair :][: batch.n_pairs]
        n_children = 1 if batch.is_root else 2 * len(splits)
        self._team.run(
            scoring.score_splits,
            n_children * self._scoring_work,
            splits.start,
            n_children,
            batch.is_root,
            batch.first_pair == 0,
            batch.is_last,
            state.tree.split_parent,
            self._partition,
            state.search,
            self.histograms,
            state.candidates,
            self._layout,
            self._signs,
            self._judge,
            self._level_gains,
            self._scratch,
        )

    def _choose_splits(self, batch: Batch) -> None:
        state, shape, splits = self._state, self._state.shape, self._frontier
        arguments = (self._scratch.keys, state.search.gain_step.item(), self._judge, state.tree)
        children = (0, 1) if batch.is_root else (2 * splits.start + 1, 2 * splits.stop + 1)
        if shape.policy == OBLIVIOUS:
            choosing.choose_level_split(*arguments)
        elif shape.policy == DEPTHWISE:
            choosing.choose_node_splits(*arguments, *children)
        else:
            limits = (shape.max_depth, shape.batch_pairs)
            choosing.choose_best_splits(*arguments, *children, state.frontier, state.queue, *limits)
        state.frontier.frontier_start[0] = splits.stop
        self._frontier = range(splits.stop, state.tree.n_splits.item())

    def route(self, is_root: bool, next_batch: Batch | None) -> None:
        state, splits = self._state, self._frontier
        self.follow(state.bins, state.leaf, None, is_root)
        if next_batch is not None and splits:
            self._team.run(
                routing.count_rows,
                self._row_work,
                state.leaf,
                self._sample,
                splits.stop + 1,
                self._counts,
            )
            plan = (next_batch.subtracts, state.shape.batch_pairs, splits.start, splits.stop)
            routing.plan_pass(self._counts, *plan, state.tree.split_parent, self._partition)
            if not self._peers.is_alone:
                self._agree_on_pass(splits, next_batch.subtracts)

    def _agree_on_pass(self, splits: range, subtracts: bool) -> None:
        """Count all the workers' rows, and turn to the child that has fewer of those."""
        leaf_rows, _, slot, segment, segment_leaf, n_listed = self._partition
        pairs = np.arange(len(splits))
        children = np.stack([self._state.tree.split_parent[splits], splits.start + 1 + pairs])
        own_rows, all_rows = leaf_rows[children], leaf_rows[children]
        self._peers.add(all_rows)
        leaf_rows[children] = all_rows
        if subtracts:
            side = (all_rows[1] < all_rows[0]).astype(np.intp)
            built, derived = children[side, pairs], children[1 - side, pairs]
            slot[derived], slot[built] = slot[children].min(axis=0), children[1]
            segment[built], segment[derived] = pairs, -1
            segment_leaf[pairs], n_listed[pairs] = built, own_rows[side, pairs]

    def follow(self, bins: Array, leaf: Array, moved: Array | None, is_root: bool) -> None:
        state, splits = self._state, self._frontier
        work = len(leaf) * (0.1 if self._tests is None else min(1.0, 0.05 * len(splits)))
        tests = (state.candidates, NOT_MOVED if moved is None else moved, state.tree, splits.start)
        self._team.run(routing.route, work, bins, leaf, is_root, *tests, self._tests)

    def sum_leaves(self, derivatives: Array, is_refit: bool = False) -> None:
        state = self._state
        self._leaf_sums.fill(0)
        arguments = (
            state.leaf,
            derivatives,
            state.tree.largest,
            state.settling.totals,
            state.shape.n_all_rows,
        )
        work = self._row_work * state.shape.n_outputs
        self._team.run(leaves.sum_leaves, work, *arguments, *self._leaf_terms, self._leaf_sums)
        self._leaf_sums.sum(axis=0, out=state.settling.leaf_sums)
        self._peers.add(state.settling.leaf_sums)

    def settle_leaves(
        self, rate: float, is_refit: bool = False, values: Array | None = None
    ) -> None:
        state, penalties = self._state, self._state.penalties
        given = NO_VALUES if values is None else values
        leaves.gather_nodes(
            state.shape.n_all_rows, penalties, is_refit, given, state.tree, state.settling
        )
        shrinkage = (penalties.reg_lambda, penalties.reg_alpha) if values is None else (0.0, 0.0)
        signs = state.restrictions.candidate_sign
        leaves.hand_down(
            *shrinkage, penalties.max_step, rate, is_refit, signs, state.tree, state.settling
        )
        if signs.size:
            leaves.restate_bounds(self._frontier.stop + 1, state.settling.ranges, state.search)

    def add_leaves(self, leaf: Array, scores: Array) -> None:
        self._team.run(
            leaves.add_leaves, 0.5 * scores.size, leaf, self._state.tree.leaf_values, scores
        )
