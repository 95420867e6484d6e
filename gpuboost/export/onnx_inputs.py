"""What an exported ONNX graph takes: one matrix, or with categories an input for each column."""

import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np

from gpuboost.data.frames import Frame
from gpuboost.data.schema import FIRST_LEVEL, MISSING
from gpuboost.export.columns import read_columns
from gpuboost.export.onnx_graph import Names
from gpuboost.model.model import Model

MATRIX = "X"
MISSING_TEXTS = ("<missing>", "", "nan", "None", "<NA>")
"""ONNX text has no null. The last three are what onnxruntime makes of Python's missing values."""
MAX_EXACT_INTEGER = 1 << 53


class Spelling(NamedTuple):
    """A category column's values in its input: float64, or text as objects."""

    missing: np.ndarray
    levels: np.ndarray

    def keys_and_codes(self) -> tuple[np.ndarray, np.ndarray]:
        codes = [np.full(len(self.missing), MISSING), FIRST_LEVEL + np.arange(len(self.levels))]
        return np.concatenate([self.missing, self.levels]), np.concatenate(codes)

    def by_code(self) -> np.ndarray:
        taken = {*self.missing.tolist(), *self.levels.tolist()}
        spell = "<unseen {}>".format if self.levels.dtype == object else float
        unseen = next(its for its in map(spell, itertools.count(-1, -1)) if its not in taken)
        return np.append(np.array([unseen, self.missing[0]], self.levels.dtype), self.levels)


def spell_column(model: Model, column: int) -> Spelling:
    levels = model.features.schema.levels[column]
    if levels and all(map(_fits_float64, levels)):
        return Spelling(np.array([np.nan]), np.array(levels, np.float64))

    def refuse(reason: str) -> ValueError:
        name = model.column_names[column]
        return ValueError(f"ONNX cannot express column {name!r}: {reason}. Rename it and retrain.")

    texts = [str(level) for level in levels]
    taken = Counter(texts)
    if len(taken) < len(texts):
        raise refuse(f"it has the level {taken.most_common(1)[0][0]} both as text and as a number")
    try:
        "".join(texts).encode()
    except UnicodeEncodeError as error:
        raise refuse("it has a level that is not valid Unicode") from error
    missing = [text for text in MISSING_TEXTS if text not in taken]
    if not missing:
        raise refuse(f"it has the level {MISSING_TEXTS[0]!r}, and no other text is left for gaps")
    return Spelling(np.array(missing, object), np.array(texts, object))


def _fits_float64(level: str | float) -> bool:
    return isinstance(level, float) or (isinstance(level, int) and abs(level) < MAX_EXACT_INTEGER)


def input_names(model: Model) -> list[str]:
    """For a model with categories."""
    return list(map(Names().claim, model.column_names))


def read_inputs(model: Model, frame: Frame) -> dict[str, np.ndarray]:
    schema = model.features.schema
    columns = list(read_columns(schema, frame, lambda k: spell_column(model, k).by_code()))
    if not schema.levels:
        return {MATRIX: np.column_stack(columns)}
    return dict(zip(input_names(model), columns, strict=True))
