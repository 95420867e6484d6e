"""Features as a table of floats, read in pieces and never copied whole."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
import scipy.sparse

from gpuboost.backend import Array, device_of, namespace_of, to_host
from gpuboost.data.columns import Numbers, exact_float
from gpuboost.kernels.protocol import RowSource

SPREAD_ENTRIES = 1 << 22
"""Of a sparse matrix, looked at in one go."""


class Table(RowSource, Protocol):
    def take(self, rows: np.ndarray, columns: slice) -> Array:
        """Some ascending rows of some columns, as (columns, rows), on the table's own device."""


class MatrixTable:
    """A two-dimensional array of any numeric type and strides, or some ascending `rows` of one."""

    def __init__(self, matrix: Array, rows: np.ndarray | None = None) -> None:
        self._matrix, self._rows = matrix, rows
        self._xp = namespace_of(device_of(matrix))
        self.n_rows = len(matrix if rows is None else rows)
        self.n_columns = matrix.shape[1]
        self.dtype = exact_float(matrix.dtype)
        self.on_device = self._xp is not np

    def read(self, start: int, stop: int, space: Array | None = None) -> Array:
        rows = (
            slice(start, stop) if self._rows is None else self._xp.asarray(self._rows[start:stop])
        )
        return self._matrix[rows].astype(self.dtype, copy=False)

    def take(self, rows: np.ndarray, columns: slice) -> Array:
        rows = self._xp.asarray(rows if self._rows is None else self._rows[rows])
        return self._matrix[:, columns][rows].T.astype(self.dtype, copy=False)


class ColumnsTable:
    """Separate columns, put side by side on `device` a piece at a time. None reads as zeros."""

    def __init__(
        self, columns: Sequence[Numbers | None], n_rows: int, rows: np.ndarray | None, device: str
    ) -> None:
        self._columns, self._rows = columns, rows
        self._xp = namespace_of(device)
        self.n_rows = n_rows if rows is None else len(rows)
        self.n_columns = len(columns)
        self.dtype = np.result_type(np.float32, *{column.dtype for column in columns if column})
        self.on_device = self._xp is not np

    def read(self, start: int, stop: int, space: Array | None = None) -> Array:
        if self._rows is not None:
            return self.take(np.arange(start, stop), slice(None)).T
        return self._assemble(self._columns, start, stop, None, space).T

    def take(self, rows: np.ndarray, columns: slice) -> Array:
        rows = rows if self._rows is None else self._rows[rows]
        start, stop = int(rows[0]), int(rows[-1]) + 1
        return self._assemble(self._columns[columns], start, stop, self._xp.asarray(rows - start))

    def _assemble(
        self,
        columns: Sequence[Numbers | None],
        start: int,
        stop: int,
        chosen: Array | None,
        space: Array | None = None,
    ) -> Array:
        n_rows = stop - start if chosen is None else len(chosen)
        n_values = len(columns) * n_rows
        flat = self._xp.empty(n_values, self.dtype) if space is None else space[:n_values]
        values = flat.reshape(len(columns), n_rows)
        for position, column in enumerate(columns):
            if column is None:
                values[position] = 0
            else:
                piece = column.read(start, stop)
                piece = self._xp.asarray(piece) if self.on_device else to_host(piece)
                values[position] = piece if chosen is None else piece[chosen]
        return values


class SparseTable:
    """Some `columns` of a sparse matrix on the host, made dense on `device` a piece at a time.

    `others` replace some, and are by their place among the `columns`.
    """

    def __init__(
        self,
        matrix: scipy.sparse.csr_array,
        columns: Sequence[int],
        others: Mapping[int, Numbers],
        rows: np.ndarray | None,
        device: str,
    ) -> None:
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        self._matrix, self._others, self._rows = matrix, others, rows
        self._xp = namespace_of(device)
        self.n_rows = matrix.shape[0] if rows is None else len(rows)
        self.n_columns, self.dtype = len(columns), matrix.dtype
        self.on_device = self._xp is not np
        own = np.delete(np.arange(len(columns)), list(others))
        self._place = np.full(matrix.shape[1], -1, np.int32)
        self._place[np.asarray(columns)[own]] = own

    def read(self, start: int, stop: int, space: Array | None = None) -> Array:
        if self._rows is not None:
            return self.take(np.arange(start, stop), slice(None)).T
        bounds, rows = self._matrix.indptr[start : stop + 1], np.arange(start, stop)
        return self._spread(self._matrix, bounds, rows, range(self.n_columns)).T

    def take(self, rows: np.ndarray, columns: slice) -> Array:
        rows = rows if self._rows is None else self._rows[rows]
        matrix = self._matrix[rows]
        return self._spread(matrix, matrix.indptr, rows, range(self.n_columns)[columns])

    def _spread(
        self, matrix: scipy.sparse.csr_array, bounds: np.ndarray, rows: np.ndarray, chosen: range
    ) -> Array:
        """`bounds` are where the entries of `rows` are in `matrix`."""
        xp = self._xp
        values = xp.zeros((len(chosen), len(rows)), self.dtype)
        is_chosen = (self._place >= chosen.start) & (self._place < chosen.stop)
        is_chosen, place, row_end = map(xp.asarray, (is_chosen, self._place, bounds[1:]))
        for first in range(bounds[0], bounds[-1], SPREAD_ENTRIES):
            piece = slice(first, min(first + SPREAD_ENTRIES, bounds[-1]))
            column = xp.asarray(matrix.indices[piece])
            kept = xp.flatnonzero(is_chosen.take(column))
            row = xp.searchsorted(row_end, kept + first, side="right")
            cell = (place[column[kept]] - chosen.start).astype(np.int64) * len(rows) + row
            values.reshape(-1)[cell] = xp.asarray(matrix.data[piece])[kept]
        for position, other in self._others.items():
            if position in chosen:
                piece = other.read(rows[0], rows[-1] + 1)[rows - rows[0]]
                values[position - chosen.start] = xp.asarray(piece)
        return values
