"""The suites."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench import cases, sweep
from bench.cases import GROWTH_FACTOR, Options
from bench.losses import HUBER_DELTA, NDCG_PLACES, QUANTILE, TWEEDIE_POWER
from bench.records import SUBJECT, Case
from bench.targets import QUERY_ROWS


@dataclass(frozen=True)
class Suite:
    summary: str
    cases: Callable[[Options], Iterator[Case]]
    repeats: int = 3
    libraries: tuple[str, ...] | None = None  # if it can time only these
    note: str = ""  # what a reader needs, to interpret the table


SUITES = {
    "fit": Suite(
        "whole fits, binning included, with the data already on the device", cases.fit_cases
    ),
    "sweep": Suite(
        "every feature and interface, each beside the fastest peer that has it",
        sweep.sweep_cases,
        repeats=1,
        note="Unless a line names a policy, gpuboost's and CatBoost's trees are oblivious, and the "
        "others' depth-wise. Unless it names an interface, arrays are already on the device, and "
        "frames and sparse matrices on the host. Early stopping watches the held-out rows, and "
        "never fires. XGBoost's MVS is `gradient_based` sampling, which on a GPU also stands in "
        "for GOSS, and its `cv` scores the training rows too.\n\n"
        f"Huber's delta is {HUBER_DELTA:g} (XGBoost fits pseudo-Huber), the quantile "
        f"{QUANTILE} and Tweedie's power {TWEEDIE_POWER}. Poisson, gamma and Tweedie are scored by "
        f"deviance, and ranking by 1 − NDCG@{NDCG_PLACES} on queries of {QUERY_ROWS} rows "
        "(CatBoost fits YetiRank, and the others LambdaMART).",
    ),
    "growth": Suite(
        f"the time and peak memory of a fit, and of one on {GROWTH_FACTOR} times the rows",
        cases.growth_cases,
    ),
    "startup": Suite(
        "import, a small fit and a prediction in a fresh process",
        cases.startup_cases,
        libraries=(SUBJECT,),
    ),
    "frames": Suite(
        "a pandas frame with 10 text columns to binned data",
        cases.frames_cases,
        libraries=(SUBJECT, "catboost"),
    ),
    "defaults": Suite(
        "gpuboost with no parameters, and XGBoost's time to the same held-out loss",
        cases.defaults_cases,
        note="XGBoost has the other suites' settings: a rate of 0.1 and, by default, depth 6.",
    ),
    "serving": Suite(
        "the scikit-learn estimators' predictions, from one row to a large batch",
        cases.serving_cases,
        note="Calls are to `predict_proba` unless named. XGBoost and LightGBM have no oblivious "
        "trees, and serve depth-wise ones in that case.",
    ),
}
