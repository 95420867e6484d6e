"""Grows one tree from gradients, under any policy, as launches that read nothing to the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import nvtx

from gpuboost.backend import Array, Backend
from gpuboost.data.share import Share
from gpuboost.kernels.layout import (
    LEAFWISE,
    Batch,
    Candidates,
    Frontier,
    GrowerState,
    Lottery,
    Queue,
    Restrictions,
    Search,
    Settling,
    Tree,
    carve,
    leaf_dtype,
)
from gpuboost.kernels.protocol import sum_over_workers
from gpuboost.training.planning import plan_passes, plan_shape, state_layouts
from gpuboost.training.settings import Settings

LOTTERY_LAYOUT = np.dtype([("draw", np.uint64, (1,)), ("noise", np.float64, (1,))])


class Follower(NamedTuple):
    """Rows other than the training ones, which are sent through each tree as it grows."""

    bins: Array
    leaf: Array
    moved: Array | None


class Grower:
    """Call `start`, then `deepen` until `is_finished`, then `settle`."""

    def __init__(
        self,
        backend: Backend,
        settings: Settings,
        candidates: Candidates,
        restrictions: Restrictions,
        bins: Array,
        derivatives: Array,
        share: Share,
    ) -> None:
        """`derivatives` is (2 * outputs, rows), gradients above Hessians, and is read at each
        step."""
        xp = backend.xp
        self._backend, self._derivatives = backend, derivatives
        self._is_monotone = restrictions.candidate_sign.size > 0
        self.shape = shape = plan_shape(
            backend,
            settings,
            candidates,
            derivatives.shape[1],
            share.n_all_rows,
            len(derivatives) // 2,
        )
        self._passes = plan_passes(shape)
        stages = ("histograms", "find splits", "route")
        self._ranges = {name: nvtx.annotate(name, domain="gpuboost") for name in stages}
        self._followers: list[Follower] = []
        self._sketch = (
            xp.empty((2 * shape.n_searched, shape.n_rows))
            if shape.n_searched < shape.n_outputs
            else None
        )

        self.record_layout, whole_layout = state_layouts(shape, restrictions.owner_groups.shape[1])
        self._zeroed, views = carve(xp, whole_layout)
        self.record = self._zeroed[: self.record_layout.itemsize]
        """The bytes of the latest tree."""
        self.lottery, lottery_views = carve(xp, LOTTERY_LAYOUT)
        views |= lottery_views

        def gather(bundle: Any) -> Any:
            return bundle(*(views[name] for name in bundle._fields))

        self.state = GrowerState(
            shape,
            bins,
            self._new_leaves(bins),
            None if share.numbers is None else xp.asarray(share.numbers),
            candidates,
            restrictions,
            self._passes,
            settings.penalties,
            *map(gather, (Lottery, Tree, Search, Frontier, Queue, Settling)),
        )
        self.kernels = backend.tree_kernels(self.state)

    def _new_leaves(self, bins: Array) -> Array:
        return self._backend.xp.zeros(bins.shape[1], leaf_dtype(self.shape.max_leaves))

    def add_follower(self, bins: Array, moved: Array | None) -> Array:
        """Return the array in which each row's leaf will be."""
        self._followers.append(Follower(bins, self._new_leaves(bins), moved))
        return self._followers[-1].leaf

    def start(self) -> None:
        """Make every pass that is sure to be needed: all of them, unless growth is leaf-wise."""
        with nvtx.annotate("quantize", domain="gpuboost"):
            self._zeroed.fill(0)
            searched = self._derivatives
            sizes = self.state.tree.largest, self.state.settling.totals
            if self._sketch is not None:
                self._measure_derivatives()  # for the leaves, which are fitted on every output
                xp, searched = self._backend.xp, self._sketch
                self.kernels.sketch(self._derivatives, searched)
                sizes = xp.zeros(len(searched), np.int64), xp.zeros((len(searched), 2), np.int64)
            self.kernels.start_tree(searched, *sizes)
        for batches, later in zip(self._passes, self._passes[1:], strict=False):
            self._make_pass(batches, later[0])
        if self.shape.policy != LEAFWISE:
            self._make_pass(self._passes[-1], None)

    def deepen(self) -> None:
        """One more leaf-wise pass. It does nothing to a finished tree."""
        self._make_pass(self._passes[-1], self._passes[-1][0])

    def is_finished(self) -> bool:
        """Whether the latest pass made no split. Waits for the device."""
        return bool(self.state.tree.n_splits[0] == self.state.frontier.frontier_start[0])

    def _measure_derivatives(self) -> None:
        sizes = self.state.tree.largest, self.state.settling.totals
        sum_over_workers(self._backend, self._derivatives, *sizes, absolute=True)

    def _make_pass(self, batches: Sequence[Batch], next_batch: Batch | None) -> None:
        for batch in batches:
            with self._ranges["histograms"]:
                self.kernels.build_histograms(batch)
            with self._ranges["find splits"]:
                self.kernels.find_splits(batch)
        with self._ranges["route"]:
            self.kernels.route(batches[0].is_root, next_batch)
            for follower in self._followers:
                self.kernels.follow(*follower, batches[0].is_root)
        if self._is_monotone and next_batch is not None:
            self.settle(1.0)  # for the bounds that the next pass scores within
            self.state.settling.leaf_sums.fill(0)

    @nvtx.annotate("leaves", domain="gpuboost")
    def settle(self, rate: float) -> None:
        self.kernels.sum_leaves(self._derivatives)
        self.kernels.settle_leaves(rate)

    @nvtx.annotate("leaves", domain="gpuboost")
    def refit(self, rate: float) -> None:
        """New values for the same leaves, after the derivatives have changed."""
        settling = self.state.settling
        for sums in (self.state.tree.largest, settling.totals, settling.leaf_sums):
            sums.fill(0)
        self._measure_derivatives()
        self.kernels.sum_leaves(self._derivatives, is_refit=True)
        self.kernels.settle_leaves(rate, is_refit=True)
