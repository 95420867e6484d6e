"""CatBoost. It has no floor on a child's Hessian, so `min_child_weight` does not apply."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bench.data import Table
from bench.devices import Array, is_frame, is_sparse
from bench.libraries.base import FOLDS, Library, Model, Parameters, Predict
from bench.losses import HUBER_DELTA, QUANTILE, TWEEDIE_POWER
from bench.records import Case, Constraint, Form, Operation, Policy, Sampling, Scope, Task, Watch

# It refuses to start from the average under the other losses.
FROM_AVERAGE = {"boost_from_average": True}
OBJECTIVES: dict[Task, Parameters] = {
    Task.BINARY: {"loss_function": "Logloss", **FROM_AVERAGE},
    Task.MULTICLASS: {"loss_function": "MultiClass"},
    # Its default for ranking. Its LambdaMart learns little at these settings.
    Task.RANKING: {"loss_function": "YetiRank"},
    Task.SQUARED_ERROR: {"loss_function": "RMSE", **FROM_AVERAGE},
    Task.ABSOLUTE_ERROR: {"loss_function": "MAE", **FROM_AVERAGE},
    Task.HUBER: {"loss_function": f"Huber:delta={HUBER_DELTA}"},
    Task.QUANTILE: {"loss_function": f"Quantile:alpha={QUANTILE}", **FROM_AVERAGE},
    Task.POISSON: {"loss_function": "Poisson"},
    Task.TWEEDIE: {"loss_function": f"Tweedie:variance_power={TWEEDIE_POWER}"},
}
POLICIES = {
    Policy.NATIVE: "SymmetricTree",
    Policy.DEPTHWISE: "Depthwise",
    Policy.LEAFWISE: "Lossguide",
}
BOOTSTRAPS = {Sampling.UNIFORM: "Bernoulli", Sampling.MVS: "MVS"}
MAX_DEPTH = 16


def name_missing_levels(X: Array) -> Array:
    """CatBoost refuses missing categories in a pandas frame."""
    X = X.copy()
    for name in X.select_dtypes("category"):
        if X[name].hasnans:
            X[name] = X[name].cat.add_categories("(missing)").fillna("(missing)")
    return X


class CatBoost(Library):
    name = "catboost"
    devices = ("cpu",)

    @staticmethod
    def lacks(case: Case) -> str:
        if case.task not in OBJECTIVES:
            return f"{case.task} loss"
        if case.sampling not in BOOTSTRAPS:
            return case.sampling.name
        if case.column_share < 1 and case.column_scope is not Scope.LEVEL:
            return f"column sampling by {case.column_scope}"
        if case.operation is Operation.EXPLAIN and case.policy is not Policy.NATIVE:
            return "SHAP values that add up to the raw scores, except for oblivious trees"
        return "interaction constraints" if case.constraint is Constraint.INTERACTION else ""

    def arrange(self, X: Array) -> Array:
        if is_sparse(X):
            return X if self.case.operation is Operation.PREDICT else X.tocsc()
        return name_missing_levels(X) if is_frame(X) else np.asfortranarray(X)

    def binned(self, table: Table) -> object:
        """CatBoost does this on the host, whichever device it goes on to train on."""
        pool = self.pool(table)
        pool.quantize(border_count=self.case.max_bin - 2)
        return pool

    def parameters(self, rounds: int) -> Parameters:
        case = self.case
        parameters = OBJECTIVES[case.task] | {
            "iterations": rounds,
            "learning_rate": case.learning_rate,
            "grow_policy": POLICIES[case.policy],
            "depth": case.depth or MAX_DEPTH,
            "border_count": case.max_bin - 2,  # n borders make n + 1 bins, beside the missing bin
            "l2_leaf_reg": case.reg_lambda,
            "rsm": case.column_share,
            "max_ctr_complexity": 1,  # No pairs of categories, which the others lack.
            "boosting_type": "Plain",
            "bootstrap_type": "No",
            "random_strength": 0,
            "leaf_estimation_iterations": 1,
            "metric_period": rounds,  # By default it scores the training rows in every round.
            "thread_count": case.threads,
            "allow_writing_files": False,
            "logging_level": "Silent",
        }
        if case.leaves:
            parameters["max_leaves"] = case.leaves
        if case.row_share < 1:
            parameters |= {"bootstrap_type": BOOTSTRAPS[case.sampling], "subsample": case.row_share}
        if case.watch is Watch.AUC:
            parameters["eval_metric"] = "AUC"
        return parameters | self.constraints()

    def pool(self, table: Table) -> object:
        is_mixed = is_frame(table.X) and self.case.form is Form.FASTEST
        return self.package.Pool(
            table.X,
            table.y,
            cat_features=list(table.X.select_dtypes(exclude="number")) if is_mixed else None,
            group_id=self.query_ids(table),
            thread_count=self.case.threads,
        )

    def cross_validate(self, table: Table, rounds: int) -> float:
        parameters = self.parameters(rounds) | {"metric_period": 1}
        curves = self.package.cv(self.pool(table), parameters, fold_count=FOLDS, as_pandas=False)
        return float(curves["test-Logloss-mean"][-1])

    def load(self, path: Path) -> Model:
        return self.package.CatBoost().load_model(str(path))

    def fit(self, table: Table, rounds: int, watched: Table | None = None) -> Model:
        # Early stopping scores the watched rows in every round, whatever `metric_period` is.
        return self.package.CatBoost(self.parameters(rounds)).fit(
            table.X if self.is_given_bins else self.pool(table),
            eval_set=self.pool(watched) if watched else None,
            early_stopping_rounds=rounds if watched else None,
        )

    def fit_classifier(self, table: Table, rounds: int) -> Model:
        return self.package.CatBoostClassifier(**self.parameters(rounds)).fit(table.X, table.y)

    def bind(self, method: Predict) -> Predict:
        return partial(method, thread_count=self.case.threads)

    def raw_scores(self, model: Model, X: Array) -> Array:
        return model.predict(X, "RawFormulaVal", thread_count=self.case.threads)

    def staged_raw_scores(self, model: Model, X: Array) -> Iterator[Array]:
        return model.staged_predict(X, "RawFormulaVal", thread_count=self.case.threads)

    def shap_values(self, model: Model, X: Array) -> Array:
        threads = self.case.threads
        rows = self.package.Pool(X, thread_count=threads)
        return model.get_feature_importance(rows, type="ShapValues", thread_count=threads)
