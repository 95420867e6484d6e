"""Streams host rows to the GPU through pinned buffers."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from types import ModuleType
from typing import Any, Literal

import numpy as np

from gpuboost.kernels.layout import Array, rows_per_chunk
from gpuboost.kernels.protocol import RowSource

CHUNK_BYTES = 8 << 20
MAX_THREADS = 8
"""One thread copies into pinned memory at a fraction of the bus's speed. Eight fill it."""


def upload_chunks(
    cupy: ModuleType, source: RowSource, n_threads: int
) -> Iterator[tuple[int, Array]]:
    """Yield (first row, device rows). Threads fill pinned buffers ahead of the transfers.

    Transfers go on the current stream, behind the kernels that read the previous chunk, so one
    device buffer is enough.
    """
    n_rows = min(
        source.n_rows, rows_per_chunk(source.n_columns * source.dtype.itemsize, CHUNK_BYTES)
    )
    starts = range(0, source.n_rows, n_rows)
    n_values = n_rows * source.n_columns
    on_device = cupy.empty(n_values, source.dtype)
    stream = cupy.cuda.get_current_stream()
    device = cupy.cuda.runtime.getDevice()

    def fill(pinned: np.ndarray, start: int, transferred: Any) -> tuple[np.ndarray, Array]:
        if transferred is not None:
            with cupy.cuda.Device(device):  # a new thread would otherwise open a context on GPU 0
                transferred.synchronize()
        rows = source.read(start, min(start + n_rows, source.n_rows), pinned)
        # Kernels take any strides, so keep the source's order and spare the host a transpose.
        order: Literal["C", "F"] = "F" if abs(rows.strides[0]) < abs(rows.strides[1]) else "C"
        if not np.may_share_memory(rows, pinned):
            pinned[: rows.size].reshape(rows.shape, order=order)[...] = rows
        return pinned, on_device[: rows.size].reshape(rows.shape, order=order)

    n_threads = min(n_threads, MAX_THREADS)
    n_buffers = min(len(starts), n_threads + 1)
    buffers = [
        np.frombuffer(cupy.cuda.alloc_pinned_memory(on_device.nbytes), source.dtype, n_values)
        for _ in range(n_buffers)
    ]
    try:
        with ThreadPoolExecutor(n_threads) as pool:
            filling: deque[Future] = deque(
                pool.submit(fill, pinned, start, None)
                for pinned, start in zip(buffers, starts, strict=False)
            )
            for number, start in enumerate(starts):
                pinned, chunk = filling.popleft().result()
                on_device[: chunk.size].set(pinned[: chunk.size], stream=stream)
                if number + n_buffers < len(starts):
                    later = starts[number + n_buffers]
                    filling.append(pool.submit(fill, pinned, later, stream.record()))
                yield start, chunk
    finally:
        stream.synchronize()  # before the pinned buffers go back to CuPy's pool
