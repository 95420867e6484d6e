"""NumPy and a pool of threads, behind the backend protocol."""

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, Self

import numpy as np

from gpuboost.kernels.cpu import binning, prediction, ranking, shap, sums
from gpuboost.kernels.cpu import quantiles as radix
from gpuboost.kernels.cpu.forking import part
from gpuboost.kernels.cpu.team import Team
from gpuboost.kernels.cpu.trees import CpuTreeKernels, count_cells
from gpuboost.kernels.layout import (
    Array,
    BinEdges,
    Candidates,
    DistinctValues,
    GrowerState,
    NodeTests,
    ObliviousTests,
    Paths,
    Queries,
    rows_per_chunk,
)
from gpuboost.kernels.peers import ALONE, HostPeers
from gpuboost.kernels.protocol import RowFunction, RowSource

CHUNK_BYTES_PER_THREAD = 4 << 20
MAPPED_VALUES = 32768
"""Per NumPy call: enough to outweigh taking the GIL, and few enough to stay in cache."""
LONE_MAPPED_VALUES = 8000
"""For one thread, which shares no GIL. A Dask worker's malloc hands larger temporaries back to the
system each time, and faulting them in again made a round half as long again."""


class CpuBackend:
    name = "cpu"
    xp: ModuleType = np
    histogram_budget = 512 << 20
    peers = ALONE

    def __init__(self, n_threads: int) -> None:
        self._team = Team(n_threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._team.close()

    def join(self, peers: HostPeers) -> None:
        self.peers = peers

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def wait(self) -> None:
        """Every kernel has finished by the time that it returns."""

    def require_memory(self, n_bytes: int, purpose: str) -> None:
        """Left to the operating system, which alone knows what it can page or reclaim."""

    def chunks(self, source: RowSource) -> Iterator[tuple[int, Array]]:
        chunk_bytes = CHUNK_BYTES_PER_THREAD * self._team.n_threads
        n_rows = rows_per_chunk(source.n_columns * source.dtype.itemsize, chunk_bytes)
        for start in range(0, source.n_rows, n_rows):
            yield start, source.read(start, min(start + n_rows, source.n_rows))

    def map_rows(
        self, function: RowFunction, inputs: Sequence[Any], outputs: Sequence[Array]
    ) -> None:
        n_rows = outputs[0].shape[-1]
        n_values = MAPPED_VALUES if self._team.n_threads > 1 else LONE_MAPPED_VALUES
        step = max(1, n_values * n_rows // max(1, outputs[0].size))
        has_rows = [getattr(value, "shape", ())[-1:] == (n_rows,) for value in inputs]

        def write(share: int, n_shares: int) -> None:
            start, stop = part.py_func(n_rows, share, n_shares)
            with np.errstate(all="ignore"):  # as on a GPU, results are checked and not the steps
                for first in range(start, stop, step):
                    rows = (..., slice(first, min(first + step, stop)))
                    pieces = [
                        v[rows] if cut else v for v, cut in zip(inputs, has_rows, strict=True)
                    ]
                    for output, result in zip(outputs, function(np, *pieces), strict=True):
                        output[rows] = result

        self._team.run_python(write, 4 * outputs[0].size)

    def replayable(self, body: Callable[[], None]) -> Callable[[], None]:
        return body

    def find_largest(self, values: Array, largest: Array) -> None:
        parts = np.zeros((self._team.n_threads, len(values)), np.int64)
        self._team.run(sums.find_largest, 0.2 * values.size, values, parts)
        np.maximum(largest, parts.max(axis=0), out=largest)

    def sum_fixed_point(self, values: Array, largest: Array, totals: Array, absolute: bool) -> None:
        parts = np.zeros((self._team.n_threads, *totals.shape), np.int64)
        self._team.run(sums.sum_fixed_point, 0.3 * values.size, values, largest, parts, absolute)
        totals += parts.sum(axis=0)

    def collect_distinct(self, values: Array, distinct: DistinctValues) -> None:
        self._team.run(binning.collect_distinct, values.size, _read_only(values), *distinct)

    def sort_rows(self, values: Array) -> None:
        values.sort(axis=1)

    def prepare_edges(self, edges: BinEdges) -> tuple[Array, ...]:
        return (*edges, (edges.edges < np.inf).sum(axis=1, dtype=np.uint32))

    def bin_values(self, values: Array, edges: Any, bins: Array, first_row: int) -> None:
        work = 3 * len(bins) * len(values)
        tiles = (self._team.count_shares(work), binning.TILE_ROWS)
        scratch = np.empty(tiles, values.dtype), np.empty(tiles, np.uint32)
        self._team.run(
            binning.bin_values, work, _read_only(values), *edges, bins, first_row, *scratch
        )

    def find_quantiles(
        self,
        values: Array,
        weight: Array | None,
        leaf: Array,
        leaf_group: Array,
        level: float,
        n_bytes: int,
        quantiles: Array,
    ) -> None:
        # Each thread's counts cost as much as that many rows.
        work = max(0.0, len(values) - 4.0 * len(quantiles) * radix.DIGITS)
        parts = np.zeros((self._team.count_shares(work), len(quantiles), radix.DIGITS), np.int64)
        found, wanted = np.zeros(len(quantiles), np.uint64), np.zeros(len(quantiles), np.int64)
        for shift in range(56, 56 - 8 * n_bytes, -8):
            self._team.run(
                radix.count_digits, work, values, weight, leaf, leaf_group, found, shift, parts
            )
            if not self.peers.is_alone:
                parts[0], parts[1:] = parts.sum(axis=0), 0
                self.peers.add(parts[0])
            radix.pick_digits(parts, level, shift, found, wanted, quantiles.view(np.uint64))

    def order_queries(self, scores: Array, queries: Queries, order: Array) -> None:
        self._team.run(
            ranking.order_queries,
            20 * len(order),
            scores,
            *queries[:2],
            order,
            np.empty_like(order),
        )

    def sum_pairs(
        self,
        queries: Queries,
        order: Array | None,
        gains: Array,
        odds: Array,
        discounts: Array,
        derivatives: Array,
    ) -> None:
        arguments = (*queries[:2], order, gains, odds, discounts, np.empty((5, len(gains))))
        self._team.run(ranking.sum_pairs, 30 * len(gains), *arguments, derivatives)

    def histogram_bytes(self, candidates: Candidates, n_columns: int) -> int:
        return 16 * count_cells(candidates.n_bins, n_columns)

    def tree_kernels(self, state: GrowerState) -> CpuTreeKernels:
        return CpuTreeKernels(self, self._team, state)

    def predict(
        self,
        bins: Array,
        n_rows: int,
        forest: ObliviousTests | NodeTests,
        trees: range,
        scores: Array,
        first_row: int,
    ) -> None:
        forests: tuple[ObliviousTests | None, NodeTests | None]
        if isinstance(forest, ObliviousTests):
            forests, n_places, steps = (forest, None), 1 << forest.tests.shape[1], 0.0
        else:
            n_places = np.diff(forest.root[trees.start : trees.stop + 1], append=len(forest.nodes))[
                : len(trees)
            ].max()
            forests, steps = (None, forest), 2.0
        work = n_rows * len(trees) * (0.4 * len(scores) + steps)
        n_shares, tile_rows = self._team.count_shares(work), min(n_rows, prediction.TILE_ROWS)
        space = (
            np.empty(
                (n_shares, prediction.TREES_AT_ONCE, tile_rows), np.min_scalar_type(n_places - 1)
            ),
            np.empty((n_shares, tile_rows), np.uint16),
            np.empty((n_shares, len(scores), tile_rows)),
        )
        arguments = (bins, n_rows, *forests, trees.start, trees.stop, scores, first_row)
        self._team.run(prediction.predict, work, *arguments, *space)

    def explain_paths(
        self, bins: Array, n_rows: int, paths: Paths, n_columns: int, with_pairs: bool, out: Array
    ) -> None:
        work = 3.0 * n_rows * len(paths.player_column)
        n_points = paths.quadrature.shape[1]
        n_shares, tile = self._team.count_shares(work), shap.TILE_ROWS
        space = (
            np.empty((n_shares, 2 * n_points, tile), np.uint8),
            np.empty((n_shares, n_points + 1, tile)),
        )
        self._team.run(
            shap.explain_paths, work, bins, n_rows, paths, n_columns, with_pairs, out, *space
        )


def _read_only(values: np.ndarray) -> np.ndarray:
    """Numba compiles once for writable arrays and again for read-only ones. Use one of the two."""
    view = values.view()
    view.flags.writeable = False
    return view
