"""A forest together with the features that it splits on."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.features import Features, FeatureTable
from gpuboost.data.few_rows import RowReader
from gpuboost.data.frames import Frame
from gpuboost.model.forest import Forest, join_forests
from gpuboost.model.prediction import Predictor
from gpuboost.objectives.links import Link


@dataclass(frozen=True)
class Model:
    features: Features
    forest: Forest
    link: Link

    @property
    def column_names(self) -> list[str]:
        schema = self.features.schema
        return schema.names or [f"x{column}" for column in range(schema.n_columns)]

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.forest)

    @cached_property
    def used_features(self) -> list[int]:
        return np.unique(self.forest.feature).tolist()

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """For what other layers derive from the model."""
        return {}

    def read(self, backend: Backend, frame: Frame, rows: np.ndarray | None = None) -> FeatureTable:
        return self.features.read(backend, frame, self.used_features, rows)

    @cached_property
    def row_reader(self) -> RowReader:
        return RowReader(self.features, self.used_features)

    def score_few(self, X: Any) -> np.ndarray | None:
        """Raw scores (outputs, rows) by the short way, or None if `X` is not a few plain host
        rows."""
        found = self.row_reader.read(X)
        return None if found is None else self.predictor.predict_few(*found)

    def without_unused_encodings(self) -> "Model":
        n_columns = self.features.schema.n_columns
        kept = [feature for feature in self.used_features if feature >= n_columns]
        renumber = np.arange(self.features.n_features, dtype=np.int32)
        renumber[kept] = n_columns + np.arange(len(kept))
        encodings = [self.features.encodings[feature - n_columns] for feature in kept]
        forest = replace(self.forest, feature=renumber[self.forest.feature])
        return Model(replace(self.features, encodings=encodings), forest, self.link)

    def scaled(self, factor: float) -> "Model":
        names = ("base_scores", "leaf_values", "gain")
        scaled = {name: factor * getattr(self.forest, name) for name in names}
        return replace(self, forest=replace(self.forest, **scaled))

    def followed_by(self, later: "Model") -> "Model":
        """The sum of both models. `later`'s schema must extend this one's."""
        is_encoded = later.forest.feature >= later.features.schema.n_columns
        feature = later.forest.feature + np.int32(len(self.features.encodings)) * is_encoded
        encodings = [*self.features.encodings, *later.features.encodings]
        forest = join_forests([self.forest, replace(later.forest, feature=feature)])
        forest = replace(forest, base_scores=self.forest.base_scores + later.forest.base_scores)
        return Model(replace(later.features, encodings=encodings), forest, self.link)

    def __getstate__(self) -> dict[str, Any]:
        # Leaves out the predictor, which may hold arrays on a GPU.
        return {field.name: getattr(self, field.name) for field in fields(self)}
