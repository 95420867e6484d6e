"""gpuboost, held to textbook Newton boosting whatever its defaults are."""

import json
import subprocess
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from bench.data import Table
from bench.devices import Array, array_module
from bench.libraries.base import FOLDS, Library, Model, Parameters
from bench.losses import HUBER_DELTA, LOG_LINK_TASKS, QUANTILE, TWEEDIE_POWER
from bench.peer_script import TARGET
from bench.records import SUBJECT, Policy, Source, Task, Watch

CLASS_TASKS = (Task.BINARY, Task.MULTICLASS)
LOSS_SETTINGS: dict[Task, Parameters] = {
    Task.HUBER: {"huber_delta": HUBER_DELTA},
    Task.QUANTILE: {"quantile": QUANTILE},
    Task.TWEEDIE: {"tweedie_power": TWEEDIE_POWER},
}


class GPUBoost(Library):
    name = SUBJECT
    compiles_kernels = True

    @property
    def is_untuned(self) -> bool:
        return self.case.untuned

    def binned(self, table: Table) -> object:
        case = self.case
        return self.package.Dataset(
            table.X, table.y, max_bin=case.max_bin, device=case.device, n_jobs=case.threads
        )

    def parameters(self, rounds: int) -> Parameters:
        case = self.case
        placement = {"device": case.device, "n_jobs": case.threads, "verbose": False}
        if case.untuned:
            return placement
        parameters = placement | {
            "n_estimators": rounds,
            "learning_rate": case.learning_rate,
            "grow_policy": "oblivious" if case.policy is Policy.NATIVE else case.policy.value,
            "max_depth": case.depth,
            "max_leaves": case.leaves,
            "max_bin": case.max_bin,
            "reg_lambda": case.reg_lambda,
            "min_child_weight": case.min_child_weight,
            "min_child_samples": 1,
            "subsample": case.row_share,
            "sampling": case.sampling.value if case.row_share < 1 else None,
            "colsample_bytree": 1,
            "colsample_bylevel": 1,
            "colsample_bynode": 1,
            "random_strength": 0,
            "extra_trees": False,
            "leaf_steps": 1,
        }
        parameters[f"colsample_by{case.column_scope}"] = case.column_share
        if case.source in (Source.CATEGORIES, Source.REAL):
            parameters["category_pairs"] = 0
        if case.watch is Watch.AUC:
            parameters["eval_metric"] = "auc"
        return parameters | self.constraints()

    def fit(self, table: Table, rounds: int, watched: Table | None = None) -> Model:
        task, parameters = self.case.task, self.parameters(rounds)
        if task is Task.RANKING:
            ranker = self.package.GPUBoostRanker(objective="lambdarank", **parameters)
            return ranker.fit(table.X, table.y, qid=self.query_ids(table))
        if watched:
            parameters["early_stopping_rounds"] = rounds
        if task in CLASS_TASKS:
            model = self.package.GPUBoostClassifier(**parameters)
        else:
            settings = LOSS_SETTINGS.get(task, {})
            model = self.package.GPUBoostRegressor(objective=task.value, **settings, **parameters)
        return model.fit(table.X, table.y, eval_set=[tuple(watched)] if watched else None)

    def cross_validate(self, table: Table, rounds: int) -> float:
        estimator = self.package.GPUBoostClassifier(**self.parameters(rounds))
        (curve,) = self.package.cv(estimator, table.X, table.y, FOLDS).mean.values()
        return float(curve[-1])

    def load(self, path: Path) -> Model:
        return self.package.load_model(path)

    def run_command(self, data: Path, rounds: int, output: Path) -> None:
        import_module("duckdb")  # Without its reader, the line is missing and has not failed.
        # Like the peers' script, it fits once, on every row.
        flags = ["--target", TARGET, "--output", output, "--holdout", "0"]
        for name, value in self.parameters(rounds).items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                flags.append(f"--{flag}" if value else f"--no-{flag}")
            elif value is not None:
                flags += [f"--{flag}", value if isinstance(value, str) else json.dumps(value)]
        command = [sys.executable, "-m", SUBJECT, "train", data, *flags]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(process.stderr.strip().rpartition("\n")[2])

    def fit_classifier(self, table: Table, rounds: int) -> Model:
        return self.fit(table, rounds)

    def unlink(self, predictions: Array) -> Array:
        if self.case.task in LOG_LINK_TASKS:
            return array_module(self.case.device).log(predictions)
        return predictions

    def raw_scores(self, model: Model, X: Array) -> Array:
        if self.case.task in CLASS_TASKS:
            return model.decision_function(X)
        return self.unlink(model.predict(X))

    def staged_raw_scores(self, model: Model, X: Array) -> Iterator[Array]:
        if self.case.task in CLASS_TASKS:
            return model.staged_decision_function(X)
        return map(self.unlink, model.staged_predict(X))

    def shap_values(self, model: Model, X: Array) -> Array:
        return model.shap_values(X)
