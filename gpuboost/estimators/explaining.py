"""The estimators' methods that look inside a fitted model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuboost.backend import Array, Backend, to_host
from gpuboost.data.columns import Kind
from gpuboost.data.frames import Frame
from gpuboost.data.schema import find_columns
from gpuboost.explain import summaries
from gpuboost.explain.shapley import shap_values
from gpuboost.explain.values import as_shown, choose_grid, read_for_display, with_constant
from gpuboost.model.model import Model
from gpuboost.optional import import_optional
from gpuboost.sums import exact_sums


class PartialDependence(NamedTuple):
    grid: np.ndarray
    predictions: np.ndarray
    """The mean prediction at each value: (grid,), or (grid, outputs)."""


class Explaining:
    if TYPE_CHECKING:

        def _fitted_model(self) -> Model: ...

        def _open(self, X: Any, work: int = 1) -> tuple[Frame, Backend]: ...

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree, as (rows, trees)."""
        model, (frame, backend) = self._fitted_model(), self._open(X)
        with backend:
            leaves = model.predictor.find_leaves(backend, model.read(backend, frame))
            return (to_host(leaves) if frame.device == "cpu" else leaves).T

    def shap_values(self, X: Any) -> Array:
        """(rows, columns + 1), with a last axis for several outputs. Rows sum to the raw score.

        The last column is the base value. Values are exact, and are for the training columns, in
        their order.
        """
        return self._shap(X, with_pairs=False)

    def shap_interaction_values(self, X: Any) -> Array:
        """(rows, columns + 1, columns + 1), which sums over either axis to `shap_values`."""
        return self._shap(X, with_pairs=True)

    def _shap(self, X: Any, with_pairs: bool) -> Array:
        model, (frame, backend) = self._fitted_model(), self._open(X, work=10)
        with backend:
            values = shap_values(backend, model, model.read(backend, frame), with_pairs)
            values = to_host(values) if frame.device == "cpu" else values
        values = values.transpose(-1, *range(values.ndim - 1))
        return values[..., 0] if values.shape[-1] == 1 else values

    def explain(self, X: Any) -> Any:
        """A `shap.Explanation`, for the plots of the `shap` package, which must be installed."""
        shap = import_optional("shap", "explain")
        model, values = self._fitted_model(), to_host(self.shap_values(X))
        data, shown = read_for_display(model.features.schema, self._open(X)[0])
        outputs = summaries.output_labels(model, getattr(self, "classes_", None))
        return shap.Explanation(
            values[:, :-1],
            base_values=values[:, -1],
            data=data,
            display_data=shown,
            feature_names=model.column_names,
            output_names=[str(output) for output in outputs] if values.ndim == 3 else None,
        )

    def partial_dependence(
        self, X: Any, column: str | int, *, grid: int | Sequence[Any] = 40
    ) -> PartialDependence:
        """The mean prediction for the rows of `X`, as one column takes each value in turn.

        `grid` is those values, or how many to take from `X`. A classifier gives probabilities: for
        two classes, that of `classes_[1]`.
        """
        model, (frame, backend) = self._fitted_model(), self._open(X)
        schema = model.features.schema
        number = find_columns(schema.names, schema.n_columns, [column], "column")[0]
        if frame.n_rows == 0:
            raise ValueError("Partial dependence needs at least one row of X.")
        kind, values = schema.kinds[number], choose_grid(schema, frame, number, grid)
        means = []
        with backend, np.errstate(over="ignore"):
            for variant in with_constant(schema, frame, number, values):
                scores = model.predictor.predict(backend, model.read(backend, variant))
                means.append(
                    exact_sums(backend, model.link.apply(backend.xp, scores)) / frame.n_rows
                )
        shown = (
            np.fromiter(values, object)
            if kind is Kind.CATEGORY
            else as_shown(kind, np.array(values))
        )
        return PartialDependence(
            shown, np.array(means)[:, 0] if len(means[0]) == 1 else np.array(means)
        )

    def feature_importance(self, kind: str = "gain") -> np.ndarray:
        """Each column's total `"gain"`, number of splits (`"split"`) or `"cover"` of its splits."""
        return summaries.importances(self._fitted_model(), kind)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the total gain."""
        gains = self.feature_importance()
        return gains / (gains.sum() or 1.0)

    def describe_columns(self) -> list[dict[str, Any]]:
        """How each column was read, and how the trees use it. `pandas.DataFrame` takes the
        result."""
        return summaries.describe_columns(self._fitted_model())

    def trees_table(self, trees: int | Sequence[int] | None = None) -> dict[str, np.ndarray]:
        """The nodes of some trees, or of all, as columns that `pandas.DataFrame` takes."""
        model = self._fitted_model()
        n_trees = model.forest.n_trees
        chosen = np.arange(n_trees) if trees is None else np.atleast_1d(trees)
        is_whole = chosen.ndim == 1 and chosen.dtype.kind in "iu" and len(chosen) > 0
        if not (is_whole and ((-n_trees <= chosen) & (chosen < n_trees)).all()):
            raise ValueError(f"trees must be numbers from 0 to {n_trees - 1}. Got {trees!r}.")
        return summaries.trees_table(model, chosen.astype(int) % n_trees)
