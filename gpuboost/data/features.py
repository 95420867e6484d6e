"""The features that trees split on: the user's columns, then encodings of its categories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple, cast

import numpy as np

from gpuboost.backend import Array, Backend, within_reach
from gpuboost.data.columns import Kind, Numbers
from gpuboost.data.frames import Frame
from gpuboost.data.schema import UNSEEN, Schema
from gpuboost.data.tables import ColumnsTable, MatrixTable, SparseTable, Table

FLOAT32 = np.dtype(np.float32)
NO_KEYS = np.zeros(0, np.int64)


def pair_keys(first: Array, second: Array) -> Array:
    return first.astype(np.int64) << 32 | second


@dataclass(frozen=True)
class Encoding:
    """A number for each code of a category column, or for each pair of codes of two."""

    columns: tuple[int, ...]
    statistic: str  # for people: "count", or "mean" and the output's number
    table: np.ndarray  # float32. Entry 0 is for values that training did not have.
    keys: np.ndarray = field(default_factory=NO_KEYS.copy)
    """For a pair: the ascending `pair_keys` of the table's entries from 1."""

    def look_up(self, xp: ModuleType, *codes: Array) -> Array:
        table = xp.asarray(self.table)
        if len(codes) == 1:
            return table[xp.where(codes[0] < len(table), codes[0], UNSEEN)]
        keys, wanted = xp.asarray(self.keys), pair_keys(*codes)
        place = xp.minimum(xp.searchsorted(keys, wanted), len(keys) - 1)
        return table[xp.where(keys[place] == wanted, place + 1, UNSEEN)]

    def look_up_one(self, code: int, second: int | None = None) -> float:
        if second is not None:
            key = code << 32 | second
            place = int(self.keys.searchsorted(key))
            code = place + 1 if place < len(self.keys) and self.keys.item(place) == key else UNSEEN
        return self.table.item(code if code < len(self.table) else UNSEEN)


class FeatureTable(NamedTuple):
    table: Table
    features: np.ndarray  # ascending: the feature in each of the table's columns

    def find(self, features: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.features, features).astype(np.int32)


@dataclass(frozen=True)
class Features:
    """Feature `k` is column `k` of the schema, and the encodings are numbered after the columns."""

    schema: Schema
    encodings: Sequence[Encoding] = ()

    @property
    def n_features(self) -> int:
        return self.schema.n_columns + len(self.encodings)

    def columns_of(self, feature: int) -> tuple[int, ...]:
        n_columns = self.schema.n_columns
        return (feature,) if feature < n_columns else self.encodings[feature - n_columns].columns

    def read(
        self, backend: Backend, frame: Frame, used: Sequence[int], rows: np.ndarray | None = None
    ) -> FeatureTable:
        """A table that has at least the ascending features `used`."""
        schema = self.schema
        positions = schema.locate(frame)
        codes: dict[int, np.ndarray] = {}
        columns: dict[int, Numbers] = {}
        for feature in () if frame.is_numeric and not schema.levels else used:
            own = self.columns_of(feature)
            if schema.kinds[own[0]] is not Kind.CATEGORY:
                if not frame.is_numeric:
                    columns[feature] = schema.read_numbers(frame, positions[feature], feature)
                continue
            for column in set(own) - set(codes):
                codes[column] = schema.read_codes(frame, positions[column], column)
            encoding = (
                self.encodings[feature - schema.n_columns] if feature >= schema.n_columns else None
            )
            columns[feature] = codes_column([codes[column] for column in own], encoding)
        return assemble(backend, frame, used, columns, rows)


def codes_column(codes: Sequence[np.ndarray], encoding: Encoding | None = None) -> Numbers:
    def read(start: int, stop: int) -> np.ndarray:
        pieces = [its[start:stop] for its in codes]
        return pieces[0] if encoding is None else encoding.look_up(np, *pieces)

    return Numbers(Kind.NUMBER, FLOAT32, read)


def assemble(
    backend: Backend,
    frame: Frame,
    features: Sequence[int],
    columns: Mapping[int, Numbers],
    rows: np.ndarray | None,
) -> FeatureTable:
    """A feature that is not among `columns` is the numeric frame's own column."""
    if frame.matrix is not None and not columns:
        return FeatureTable(
            MatrixTable(within_reach(backend, frame.matrix), rows), np.arange(frame.n_columns)
        )
    if len(features) == 0:  # kernels cannot be launched on no columns
        return FeatureTable(ColumnsTable([None], frame.n_rows, rows, "cpu"), np.zeros(1, int))
    table: Table
    if frame.sparse is not None:
        others = {place: columns[f] for place, f in enumerate(features) if f in columns}
        table = SparseTable(frame.sparse, features, others, rows, backend.name)
    else:
        device = frame.device if frame.device == backend.name else "cpu"
        read = [
            columns.get(feature) or cast(Numbers, frame.column(feature)) for feature in features
        ]
        table = ColumnsTable(read, frame.n_rows, rows, device)
    return FeatureTable(table, np.array(features))
