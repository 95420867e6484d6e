"""XGBoost's histogram method."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.data import Table
from bench.devices import Array, array_module, is_frame, is_on_gpu, is_sparse, to_host
from bench.libraries.base import FOLDS, Library, Model, Parameters, Predict
from bench.losses import HUBER_DELTA, QUANTILE, TWEEDIE_POWER
from bench.records import Case, Form, Policy, Sampling, Task, Watch

OBJECTIVES: dict[Task, Parameters] = {
    Task.BINARY: {"objective": "binary:logistic"},
    Task.MULTICLASS: {"objective": "multi:softprob"},
    # 30 places, as in gpuboost and LightGBM.
    Task.RANKING: {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": 30},
    Task.SQUARED_ERROR: {"objective": "reg:squarederror"},
    Task.ABSOLUTE_ERROR: {"objective": "reg:absoluteerror"},
    Task.HUBER: {"objective": "reg:pseudohubererror", "huber_slope": HUBER_DELTA},
    Task.QUANTILE: {"objective": "reg:quantileerror", "quantile_alpha": QUANTILE},
    Task.POISSON: {"objective": "count:poisson"},
    Task.GAMMA: {"objective": "reg:gamma"},
    Task.TWEEDIE: {"objective": "reg:tweedie", "tweedie_variance_power": TWEEDIE_POWER},
}
FEW_ROWS = 10_000  # Up to here, host rows may be quicker to predict on the CPU than on a GPU.


class XGBoost(Library):
    name = "xgboost"
    model_file = "model.ubj"

    @staticmethod
    def lacks(case: Case) -> str:
        # It is the only peer on a GPU, so there its sampling by gradient stands in.
        return "GOSS" if case.sampling is Sampling.GOSS and case.device == "cpu" else ""

    def parameters(self) -> Parameters:
        case = self.case
        parameters = OBJECTIVES[case.task] | {
            "tree_method": "hist",
            "learning_rate": case.learning_rate,
            "grow_policy": "lossguide" if case.policy is Policy.LEAFWISE else "depthwise",
            "max_depth": case.depth or 0,
            "max_leaves": case.leaves or 0,
            "max_bin": case.max_bin,
            "reg_lambda": case.reg_lambda,
            "min_child_weight": case.min_child_weight,
            "subsample": case.row_share,
            "sampling_method": "uniform" if case.sampling is Sampling.UNIFORM else "gradient_based",
            f"colsample_by{case.column_scope}": case.column_share,
            "device": case.device,
            "n_jobs": case.threads,
        }
        if case.task is Task.MULTICLASS:
            parameters["num_class"] = case.classes
        if case.watch is Watch.AUC:
            parameters["eval_metric"] = "auc"
        for name, value in self.constraints().items():
            parameters[name] = tuple(value) if name == "monotone_constraints" else json.dumps(value)
        return parameters

    def uploaded(self, X: Array) -> Array:
        """Given host data, it would bin on the CPU and predict through a `DMatrix`.

        So the timed call copies dense numbers to the GPU first, as a user in a hurry would.
        """
        if self.case.device == "cpu" or self.case.form in (Form.FASTEST, Form.BINNED):
            return X
        return array_module("cuda").asarray(X.to_numpy() if is_frame(X) else X)

    def binned(self, table: Table, like: object = None) -> object:
        X = self.uploaded(table.X)
        return self.package.QuantileDMatrix(
            X,
            array_module("cuda").asarray(table.y) if is_on_gpu(X) else table.y,
            qid=self.query_ids(table),
            ref=like,
            max_bin=self.case.max_bin,
            nthread=self.case.threads,
            enable_categorical=True,
        )

    def cross_validate(self, table: Table, rounds: int) -> float:
        rows = self.package.DMatrix(table.X, table.y, nthread=self.case.threads)  # `cv` needs one.
        curves = self.package.cv(self.parameters(), rows, rounds, nfold=FOLDS, as_pandas=False)
        return float(curves["test-logloss-mean"][-1])

    def load(self, path: Path) -> Model:
        placement = {"device": self.case.device, "nthread": self.case.threads}
        return self.package.Booster(placement, model_file=path)

    def fit(self, table: Table, rounds: int, watched: Table | None = None) -> Model:
        binned = table.X if self.is_given_bins else self.binned(table)
        return self.package.train(
            self.parameters(),
            binned,
            rounds,
            evals=[(self.binned(watched, like=binned), "watched")] if watched else None,
            early_stopping_rounds=rounds if watched else None,
            verbose_eval=False,
        )

    def fit_classifier(self, table: Table, rounds: int) -> Model:
        classifier = self.package.XGBClassifier(n_estimators=rounds, **self.parameters())
        return classifier.fit(table.X, table.y)

    def device_used(self, model: Model) -> str:
        return json.loads(model.save_config())["learner"]["generic_param"]["device"]

    def raw_scores(self, model: Model, X: Array) -> Array:
        scores = model.inplace_predict(self.uploaded(X), predict_type="margin")
        return scores if is_on_gpu(X) else to_host(scores)

    def predictors(self, model: Model, X: Array) -> list[Predict]:
        ways = super().predictors(model, X)
        if self.case.device == "cuda" and not is_on_gpu(X) and (is_sparse(X) or len(X) <= FEW_ROWS):
            on_cpu = model.copy()
            on_cpu.set_param({"device": "cpu"})
            ways.append(partial(on_cpu.inplace_predict, predict_type="margin"))
        return ways

    def staged_raw_scores(self, model: Model, X: Array) -> Iterator[Array]:
        scores = None
        for tree in range(model.num_boosted_rounds()):
            scores = model.inplace_predict(
                X, predict_type="margin", iteration_range=(tree, tree + 1), base_margin=scores
            )
            yield scores

    def shap_values(self, model: Model, X: Array) -> Array:
        rows = self.package.DMatrix(X, nthread=self.case.threads)
        return model.predict(rows, pred_contribs=True)
