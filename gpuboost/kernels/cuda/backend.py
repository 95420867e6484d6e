"""CuPy, a stream and a memory pool, behind the backend protocol."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from types import ModuleType
from typing import Any, Self

import numpy as np

from gpuboost.kernels.cuda.devices import usable_cupy
from gpuboost.kernels.cuda.graphs import GraphReplay
from gpuboost.kernels.cuda.launch import Module, Strided, blocks_for, c_type, load_module
from gpuboost.kernels.cuda.nccl import connect
from gpuboost.kernels.cuda.trees import GROUP, CudaTreeKernels
from gpuboost.kernels.cuda.upload import upload_chunks
from gpuboost.kernels.layout import (
    BINS,
    MAX_COUNTED_QUERY,
    ROW_PADDING,
    TREE_BLOCK,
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

DEVICE_CHUNK_BYTES = 256 << 20
SLAB_BYTES = 256 << 20
"""Taken in one go from a GPU with room to spare: sixty small allocations cost two milliseconds."""
MAX_HISTOGRAM_BYTES = 8 << 30
MAX_GRID_HEIGHT = 65535
SEEDING_ROWS = 1024
MAX_SHARED_COLUMNS = 96
MEMORY_CURE = (
    "Free GPU memory, pass the data from the host so that only its bins are on the GPU, use fewer "
    "rows or columns, or pass device='cpu'."
)


@functools.cache
def _fused(cupy: ModuleType, function: RowFunction, n_outputs: int) -> Callable[..., None]:
    def write(*arrays: Any) -> None:
        results = function(cupy, *arrays[n_outputs:])
        for output, result in zip(arrays[:n_outputs], results, strict=True):
            output[...] = result

    return cupy.fuse(kernel_name=f"gpuboost_{function.__name__}")(write)


@functools.cache
def _count_multiprocessors(cupy: ModuleType, device: int) -> int:
    return cupy.cuda.Device(device).attributes["MultiProcessorCount"]


class CudaBackend:
    """One GPU.

    An `isolated` backend works on its own stream, which graph capture needs, and allocates from
    its own pool, which it hands back to the driver. Otherwise it acts like any CuPy function.
    """

    def __init__(self, device: int | None, n_threads: int, isolated: bool) -> None:
        self.xp, self.device = usable_cupy(device)
        self.name = f"cuda:{self.device}"
        self.multiprocessors = _count_multiprocessors(self.xp, self.device)
        self._n_threads, self._isolated = n_threads, isolated
        self._pool: Any = None
        self.peers = ALONE

    def __enter__(self) -> Self:
        cuda = self.xp.cuda
        with ExitStack() as stack:
            stack.enter_context(cuda.Device(self.device))
            if self._isolated:
                stream = cuda.Stream(non_blocking=True)
                # The caller's arrays may still be being written.
                stream.wait_event(cuda.get_current_stream().record())
                stack.enter_context(stream)
                self._pool = cuda.MemoryPool()
                if cuda.Device(self.device).mem_info[0] > 32 * SLAB_BYTES:
                    self._pool.malloc(SLAB_BYTES)  # freed to the pool at once, which carves it up
                stack.enter_context(cuda.using_allocator(self._allocator_from(self._pool)))
                stack.callback(self._release_memory)
                stack.callback(stream.synchronize)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)
        if isinstance(error := exception[1], self.xp.cuda.memory.OutOfMemoryError):
            raise MemoryError(f"GPU {self.device} ran out of memory. {MEMORY_CURE}") from error

    def join(self, peers: HostPeers) -> None:
        self.peers = self._stack.enter_context(connect(self.xp, peers))

    def _allocator_from(self, pool: Any) -> Callable[[int], Any]:
        cupy = self.xp

        def allocate(n_bytes: int) -> Any:
            try:
                return pool.malloc(n_bytes)
            except cupy.cuda.memory.OutOfMemoryError:
                # A pool reclaims only its own blocks, and CuPy's may have cached the whole GPU.
                cupy.get_default_memory_pool().free_all_blocks()
                return pool.malloc(n_bytes)

        return allocate

    def _release_memory(self) -> None:
        # What a traceback still holds goes back when it does, as the pool is gone by then.
        self._pool.free_all_blocks()
        self._pool = None

    @property
    def histogram_budget(self) -> int:
        free, total = self.xp.cuda.Device(self.device).mem_info
        free += sum(
            pool.free_bytes()
            for pool in (self._pool, self.xp.get_default_memory_pool())
            if pool is not None
        )
        return min(MAX_HISTOGRAM_BYTES, total // 8, free // 4)

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def wait(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def require_memory(self, n_bytes: int, purpose: str) -> None:
        device = self.xp.cuda.Device(self.device)
        if n_bytes <= device.mem_info[0]:
            return
        if self._pool is not None:
            self._pool.free_all_blocks()
        if n_bytes > device.mem_info[0]:
            self.xp.get_default_memory_pool().free_all_blocks()
        if n_bytes > (free := device.mem_info[0]):
            raise MemoryError(
                f"{purpose} needs {n_bytes / 1e6:,.1f} MB on GPU {self.device}, which has "
                f"{free / 1e6:,.1f} MB free. {MEMORY_CURE}"
            )

    def chunks(self, source: RowSource) -> Iterator[tuple[int, Array]]:
        if not source.on_device:
            yield from upload_chunks(self.xp, source, self._n_threads)
            return
        n_rows = rows_per_chunk(source.n_columns * source.dtype.itemsize, DEVICE_CHUNK_BYTES)
        for start in range(0, source.n_rows, n_rows):
            yield start, source.read(start, min(start + n_rows, source.n_rows))

    def map_rows(
        self, function: RowFunction, inputs: Sequence[Any], outputs: Sequence[Array]
    ) -> None:
        # Before 14.3, CuPy fuses arithmetic among scalars, such as `1.0 - power`, in float16.
        arrays = [self.xp.full((), its) if np.isscalar(its) else its for its in inputs]
        _fused(self.xp, function, len(outputs))(*outputs, *arrays)

    def replayable(self, body: Callable[[], None]) -> Callable[[], None]:
        if not self.peers.is_capturable:
            return body
        return GraphReplay(self.xp, body, self._allocator_from(self.xp.cuda.MemoryPool()))

    def module(self, file: str, **variant: Any) -> Module:
        return load_module(self.xp, self.device, file, **variant)

    def streaming_blocks(self, n_rows: int, rows_per_block: int = 1024, sharing: int = 1) -> int:
        """Blocks for a kernel that loops over rows: no more than the GPU holds at once."""
        resident = blocks_for(8 * self.multiprocessors, sharing)
        return min(blocks_for(n_rows, rows_per_block), resident)

    def find_largest(self, values: Array, largest: Array) -> None:
        self._reduce("find_largest", values, {"largest": largest})

    def sum_fixed_point(self, values: Array, largest: Array, totals: Array, absolute: bool) -> None:
        arguments = {"largest": largest, "totals": totals, "absolute": absolute}
        arguments |= {"guesses": None, "guessed_totals": None}
        self._reduce("sum_fixed_point", values, arguments)

    def _reduce(self, kernel: str, values: Array, arguments: dict[str, Any]) -> None:
        n_series, n_rows = values.shape
        grid = (self.streaming_blocks(n_rows, sharing=n_series), n_series)
        arguments |= {"values": values, "n_rows": n_rows}
        self.module("sums.cu").launch(kernel, grid, 256, arguments)

    def _launch_on_columns(
        self,
        kernel: str,
        values: Array,
        n_columns: int,
        arguments: dict[str, Any],
        shared_bytes: int = 0,
    ) -> None:
        groups = blocks_for(n_columns, GROUP)
        grid = (self.streaming_blocks(len(values), 8 * ROW_PADDING, sharing=groups), groups)
        arguments |= {
            "values": Strided(values),
            "row_stride": values.strides[0] // values.itemsize,
            "column_stride": values.strides[1] // values.itemsize,
            "n_rows": len(values),
            "n_columns": n_columns,
        }
        module = self.module("binning.cu", Real=c_type(values.dtype))
        module.launch(kernel, grid, 256, arguments, shared_bytes)

    def collect_distinct(self, values: Array, distinct: DistinctValues) -> None:
        # A few rows fill the sets first, or every thread on the GPU would race to insert at once.
        for part in (values[:SEEDING_ROWS], values[SEEDING_ROWS:]):
            if len(part):
                self._launch_on_columns("collect_distinct", part, part.shape[1], distinct._asdict())

    def sort_rows(self, values: Array) -> None:
        n_rows, width = values.shape
        if values.dtype != np.float32 or n_rows > MAX_GRID_HEIGHT:
            values.sort(axis=1)
            return
        keys = self.xp.empty(values.size, np.uint64)
        module, grid = self.module("binning.cu", Real="float"), (blocks_for(width, 256), n_rows)
        arguments = {"values": values, "width": width, "keys": keys}
        module.launch("pack_sort_keys", grid, 256, arguments)
        keys.sort()
        module.launch("unpack_sort_keys", grid, 256, arguments)

    def prepare_edges(self, edges: BinEdges) -> dict[str, Array]:
        by_edge = edges._replace(edges=np.ascontiguousarray(edges.edges.T))
        return {name: self.xp.asarray(table) for name, table in by_edge._asdict().items()}

    def bin_values(self, values: Array, edges: Any, bins: Array, first_row: int) -> None:
        arguments = edges | {"bins": bins, "padded_rows": bins.shape[1], "first_row": first_row}
        shared_bytes = BINS * GROUP * values.itemsize
        self._launch_on_columns("bin_values", values, len(bins), arguments, shared_bytes)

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
        xp, n_groups = self.xp, len(quantiles)
        module = self.module("quantiles.cu", Leaf=c_type(leaf.dtype))
        arguments = {
            "values": values,
            "weight": weight,
            "leaf": leaf,
            "leaf_group": leaf_group,
            "n_rows": len(values),
            "n_groups": n_groups,
            "level": level,
            "counts": xp.zeros((n_groups, 256), np.int64),
            "found": xp.empty(n_groups, np.uint64),
            "wanted": xp.empty(n_groups, np.int64),
            "quantiles": quantiles,
        }
        grid = (min(blocks_for(len(values), 8192), self.multiprocessors),)
        for byte in range(n_bytes):
            arguments["shift"] = 56 - 8 * byte
            module.launch("count_digits", grid, 1024, arguments, min(n_groups, 64) * 256 * 4)
            self.peers.add(arguments["counts"])
            module.launch("pick_digits", (blocks_for(n_groups, 32),), 1024, arguments)

    def order_queries(self, scores: Array, queries: Queries, order: Array) -> None:
        if queries.longest > MAX_COUNTED_QUERY:
            by_score = self.xp.argsort(0.0 - scores)  # CuPy's sorts are stable
            order[...] = by_score[self.xp.argsort(queries.row_query[by_score])]
            return
        self._launch_on_queries("order_queries", queries, scores=scores, order=order)

    def sum_pairs(
        self,
        queries: Queries,
        order: Array | None,
        gains: Array,
        odds: Array,
        discounts: Array,
        derivatives: Array,
    ) -> None:
        tables = {"order": order, "gains": gains, "odds": odds, "discounts": discounts}
        self._launch_on_queries(
            "sum_pairs", queries, reach=len(discounts) - 1, derivatives=derivatives, **tables
        )

    def _launch_on_queries(self, kernel: str, queries: Queries, **arguments: Any) -> None:
        arguments |= queries._asdict() | {"n_rows": len(queries.row_query)}
        self.module("ranking.cu").launch(
            kernel, (blocks_for(len(queries.row_query), 128),), 128, arguments
        )

    def histogram_bytes(self, candidates: Candidates, n_columns: int) -> int:
        # Beside each histogram that is kept there is room for half of one that is being built.
        return n_columns * (BINS * 24 + 4 * candidates.candidate_low.shape[1])

    def tree_kernels(self, state: GrowerState) -> CudaTreeKernels:
        return CudaTreeKernels(self, state)

    def predict(
        self,
        bins: Array,
        n_rows: int,
        forest: ObliviousTests | NodeTests,
        trees: range,
        scores: Array,
        first_row: int,
    ) -> None:
        if isinstance(forest, ObliviousTests):
            kernel, rows_per_thread, depth, n_shared_columns = (
                "predict_oblivious",
                8,
                forest.tests.shape[1],
                0,
            )
        else:
            kernel, rows_per_thread, depth = "predict_nodes", 4, 1
            n_shared_columns = len(bins) if len(bins) <= MAX_SHARED_COLUMNS else 0
        n_outputs, n_values = forest[-1].shape
        row_blocks = blocks_for(n_rows, 128 * rows_per_thread)
        n_blocks = blocks_for(len(trees), TREE_BLOCK)
        # Too few rows to fill the GPU: spread over trees too, while the partial sums stay small.
        spreads = row_blocks * n_outputs < 2 * self.multiprocessors and 1 < n_blocks <= min(
            MAX_GRID_HEIGHT, DEVICE_CHUNK_BYTES // (8 * n_outputs * n_rows)
        )
        arguments = forest._asdict() | {
            "bins": bins,
            "padded_rows": bins.shape[1],
            "n_shared_columns": n_shared_columns,
            "n_rows": n_rows,
            "n_values": n_values,
            "first_tree": trees.start,
            "end_tree": trees.stop,
            "n_blocks": n_blocks,
            "scores": scores,
            "score_stride": scores.shape[1],
            "first_row": first_row,
            "block_sums": self.xp.empty((n_blocks, n_outputs, n_rows)) if spreads else None,
        }
        module = self.module("prediction.cu", DEPTH=depth)
        grid = (row_blocks, n_outputs, n_blocks if spreads else 1)
        module.launch(kernel, grid, 128, arguments, n_shared_columns * 128 * 4)
        if spreads:
            module.launch("add_tree_blocks", (blocks_for(n_rows, 128), n_outputs), 128, arguments)

    def explain_paths(
        self, bins: Array, n_rows: int, paths: Paths, n_columns: int, with_pairs: bool, out: Array
    ) -> None:
        n_paths, n_outputs = paths.path_values.shape
        arguments = paths._asdict() | {
            "n_paths": n_paths,
            "n_points": paths.quadrature.shape[1],
            "n_columns": n_columns,
            "with_pairs": with_pairs,
            "bins": bins,
            "padded_rows": bins.shape[1],
        }
        piece_rows = rows_per_chunk(8 * len(out) * n_outputs, DEVICE_CHUNK_BYTES)
        for first_row in range(0, n_rows, piece_rows):
            piece = out[..., first_row : first_row + piece_rows]
            sums = self.xp.zeros(piece.shape, np.int64)
            arguments |= {"first_row": first_row, "n_rows": piece.shape[2], "out": sums}
            row_blocks = blocks_for(piece.shape[2], 128)
            # Several waves of blocks, so that the last leaves little of the GPU idle.
            shares = blocks_for(64 * self.multiprocessors, row_blocks * n_outputs)
            grid = (row_blocks, n_outputs, min(shares, blocks_for(n_paths, 16)))
            self.module("shap.cu").launch("explain_paths", grid, 128, arguments)
            piece += sums * paths.shap_step[:, None]
