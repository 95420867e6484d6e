"""Cross-validation with all the folds advancing together, so that they can stop together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuboost.backend import Backend, to_host, training_backend
from gpuboost.estimators.base import GPUBoostEstimator, by_row
from gpuboost.estimators.defaults import single_style
from gpuboost.estimators.folds import choose_folds
from gpuboost.estimators.job import Job
from gpuboost.estimators.ranker import GPUBoostRanker, require_qid
from gpuboost.estimators.reading import Given, Reader, given_training
from gpuboost.estimators.tasks import Task
from gpuboost.training.booster import Booster
from gpuboost.training.monitor import Monitor
from gpuboost.training.progress import progress_bar


@dataclass(frozen=True)
class CVResult:
    """Scores are by metric. Rounds are numbered from 0."""

    fold_scores: dict[str, np.ndarray]
    """(folds, rounds)."""
    mean: dict[str, np.ndarray]
    std: dict[str, np.ndarray]
    best_iteration: int
    """The round with the best mean of the last metric."""
    predictions: np.ndarray
    """Out of fold, as `predict` or `predict_proba` gives them: after the best round under early
    stopping, and else after the last. The mean for a row that several folds hold out, and NaN for
    one of weight 0 or in no fold."""


def cv(
    estimator: GPUBoostEstimator,
    X: Any,
    y: Any = None,
    folds: Any = 5,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    qid: Any = None,
) -> CVResult:
    """Cross-validate an estimator's parameters, round by round. The estimator is not changed.

    Parameters
    ----------
    X, y, sample_weight, offset, qid
        As for `fit`.
    folds : int, scikit-learn splitter, or list of (training rows, held-out rows)
        A number gives shuffled folds: of whole groups or queries, or else stratified by class.
    groups : array of shape (rows,), optional
        Rows of one group stay in one fold. It is passed on to a splitter.
    """
    if not isinstance(estimator, GPUBoostEstimator):
        raise TypeError(f"cv takes a gpuboost estimator, not {type(estimator).__name__}.")
    if isinstance(estimator, GPUBoostRanker):
        groups = require_qid(qid) if groups is None else groups
    elif qid is not None:
        raise ValueError("qid is for GPUBoostRanker. To keep rows together, pass groups.")
    task = estimator._new_task()
    given = given_training(task.parameters, X, y, sample_weight, offset, qid)
    with training_backend(estimator.device, estimator.n_jobs, given.data.device) as backend:
        result = _cross_validate(backend, task, given, folds, groups)
    if is_classifier(estimator) and result.predictions.ndim == 1:
        return replace(
            result, predictions=np.column_stack([1 - result.predictions, result.predictions])
        )
    return result


def _cross_validate(
    backend: Backend, task: Task, given: Given, folds: Any, groups: Any
) -> CVResult:
    job = Job.of(backend, task, given)
    reader, held_rows = Reader(backend, task, job.seed), []
    boosters: list[Booster] = []
    for kept, held in choose_folds(backend, task, given, folds, groups, job.seed):
        training, _ = reader.read(given, chosen=kept)
        training = replace(training, weight=task.weigh(backend, training))
        evaluation, rows = reader.read(given, like=training.binned, chosen=held)
        if not boosters:
            settings = job.settings(training, single_style(task.parameters, training.binned.n_rows))
            metrics = task.choose_metrics()
        prepared = job.prepare([training, evaluation], settings)
        boosters.append(Booster(backend, settings, task.objective, prepared, metrics))
        held_rows.append(rows)

    monitor = Monitor(settings, metrics[-1].greater_is_better)
    curves: list[dict[str, list[float]]] = [
        {metric.name: [] for metric in metrics} for _ in boosters
    ]
    with progress_bar(task.parameters.verbose, "Cross-validating") as show:
        while n_wanted := monitor.rounds_before_verdict():
            # The scores of the best round are kept as it passes, so each round is looked at.
            end = monitor.n_rounds + min(n_wanted, 1 if settings.early_stopping_rounds else 50)
            for booster, own in zip(boosters, curves, strict=True):
                while booster.n_rounds < end:
                    for name, values in booster.advance(end - booster.n_rounds)[
                        "validation_0"
                    ].items():
                        own[name] += values
                booster.forget_trees()
            means = {
                name: np.mean([own[name][monitor.n_rounds :] for own in curves], axis=0).tolist()
                for name in curves[0]
            }
            monitor.add_rounds(end, {"mean": means})
            if monitor.n_rounds_kept == end:
                kept_scores = [booster.scores[1].copy() for booster in boosters]
            show(monitor)

    sums, counts = np.zeros((task.objective.n_outputs, given.n_rows)), np.zeros(given.n_rows)
    for rows, scores in zip(held_rows, kept_scores, strict=True):
        sums[:, rows] += to_host(task.objective.link.apply(backend.xp, scores))
        counts[rows] += 1
    predictions = sums / np.where(counts > 0, counts, np.nan)
    by_fold = {name: np.array([own[name] for own in curves]) for name in curves[0]}
    return CVResult(
        by_fold,
        {name: scores.mean(axis=0) for name, scores in by_fold.items()},
        {name: scores.std(axis=0) for name, scores in by_fold.items()},
        monitor.n_best_rounds - 1,
        by_row(np, predictions),
    )
