"""LightGBM. It grows depth-wise trees when it may have every leaf that the depth allows."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from bench.data import Table
from bench.devices import Array
from bench.libraries.base import FOLDS, Library, Model, Parameters, Predict
from bench.losses import HUBER_DELTA, QUANTILE, TWEEDIE_POWER
from bench.records import Case, Form, Sampling, Scope, Task, Watch

OBJECTIVES: dict[Task, Parameters] = {
    Task.BINARY: {"objective": "binary"},
    Task.MULTICLASS: {"objective": "multiclass"},
    Task.RANKING: {"objective": "lambdarank"},
    Task.SQUARED_ERROR: {"objective": "regression"},
    Task.ABSOLUTE_ERROR: {"objective": "regression_l1"},
    Task.HUBER: {"objective": "huber", "alpha": HUBER_DELTA},
    Task.QUANTILE: {"objective": "quantile", "alpha": QUANTILE},
    Task.POISSON: {"objective": "poisson"},
    Task.GAMMA: {"objective": "gamma"},
    Task.TWEEDIE: {"objective": "tweedie", "tweedie_variance_power": TWEEDIE_POWER},
}
GOSS_TOP_SHARE = 0.5  # of the sample, as in gpuboost


class LightGBM(Library):
    name = "lightgbm"
    devices = ("cpu",)

    @staticmethod
    def lacks(case: Case) -> str:
        if case.column_scope is Scope.LEVEL:
            return "column sampling by level"
        return "MVS" if case.sampling is Sampling.MVS else ""

    def parameters(self) -> Parameters:
        """Spelled as its scikit-learn estimators spell them, which `train` accepts too."""
        case = self.case
        parameters = OBJECTIVES[case.task] | {
            "learning_rate": case.learning_rate,
            "max_depth": case.depth or -1,
            "num_leaves": case.leaves or 2**case.depth,
            "max_bin": case.max_bin,
            "reg_lambda": case.reg_lambda,
            "min_child_weight": case.min_child_weight,
            "min_child_samples": 1,
            f"colsample_by{case.column_scope}": case.column_share,
            "n_jobs": case.threads,
            "verbosity": -1,
        }
        if case.task is Task.MULTICLASS:
            parameters["num_class"] = case.classes
        if case.sampling is Sampling.GOSS:
            top = case.row_share * GOSS_TOP_SHARE
            rates = {"top_rate": top, "other_rate": case.row_share - top}
            parameters |= {"data_sample_strategy": "goss", **rates}
        elif case.row_share < 1:
            parameters |= {"subsample": case.row_share, "subsample_freq": 1}
        if case.watch is Watch.AUC:
            parameters["metric"] = "auc"
        return parameters | self.constraints()

    def readable(self, X: Array) -> Array:
        """Not every release reads polars frames."""
        return X.to_numpy() if self.case.form is Form.POLARS else X

    def dataset(self, table: Table) -> object:
        queries = self.query_ids(table)
        sizes = None if queries is None else np.bincount(queries)
        X = self.readable(table.X)
        return self.package.Dataset(X, table.y, group=sizes, params=self.parameters())

    def binned(self, table: Table) -> object:
        return self.dataset(table).construct()

    def cross_validate(self, table: Table, rounds: int) -> float:
        curves = self.package.cv(self.parameters(), self.dataset(table), rounds, nfold=FOLDS)
        return float(curves["valid binary_logloss-mean"][-1])

    def load(self, path: Path) -> Model:
        return self.package.Booster(model_file=path)

    def fit(self, table: Table, rounds: int, watched: Table | None = None) -> Model:
        binned = table.X if self.is_given_bins else self.dataset(table)
        return self.package.train(
            self.parameters(),
            binned,
            rounds,
            valid_sets=[binned.create_valid(watched.X, watched.y)] if watched else None,
            callbacks=[self.package.early_stopping(rounds, verbose=False)] if watched else None,
            # Without this flag the model makes a round trip through text, inside the timing.
            keep_training_booster=True,
        )

    def fit_classifier(self, table: Table, rounds: int) -> Model:
        classifier = self.package.LGBMClassifier(n_estimators=rounds, **self.parameters())
        return classifier.fit(table.X, table.y)

    def bare_predict(self, classifier: Model) -> Predict:
        return partial(classifier.booster_.predict, num_threads=self.case.threads)

    def raw_scores(self, model: Model, X: Array, **tree_range: int) -> Array:
        X = self.readable(X)
        return model.predict(X, raw_score=True, num_threads=self.case.threads, **tree_range)

    def staged_raw_scores(self, model: Model, X: Array) -> Iterator[Array]:
        # The first tree holds the starting score, so the trees' outputs add up to the raw score.
        return accumulate(
            self.raw_scores(model, X, start_iteration=tree, num_iteration=1)
            for tree in range(model.current_iteration())
        )

    def shap_values(self, model: Model, X: Array) -> Array:
        return model.predict(X, pred_contrib=True, num_threads=self.case.threads)
