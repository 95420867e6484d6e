"""Times a fitted model through its scikit-learn estimator, as its users call it."""

from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

from bench.data import Table
from bench.devices import Array
from bench.records import SUBJECT, Case, Metrics
from bench.timing import MIN_PREDICT_SECONDS, time_calls
from bench.trial import Trial

SMALL_BATCH_ROWS = 10_000


def time_call(case: Case, call: Callable[[Any], object], rows: Any) -> list[float]:
    return time_calls(lambda: call(rows), case.device, case.repeats, MIN_PREDICT_SECONDS)


def warm_seconds(case: Case, call: Callable[[Any], object], rows: Any) -> float:
    call(rows)
    return median(time_call(case, call, rows))


def time_serving(trial: Trial) -> Iterator[Metrics]:
    library, case, X = trial.library, trial.case, trial.held_out.X
    estimator = library.fit_classifier(trial.training, case.rounds)
    predict_proba = library.bind(estimator.predict_proba)
    row, batch = (library.arrange(X[:rows].copy()) for rows in (1, SMALL_BATCH_ROWS))
    row_seconds = warm_seconds(case, predict_proba, row)
    yield {
        "row_seconds": row_seconds,
        "row_label_seconds": warm_seconds(case, library.bind(estimator.predict), row),
    }
    if len(X) > SMALL_BATCH_ROWS:
        yield {"small_batch_seconds": warm_seconds(case, predict_proba, batch)}
    # On a CPU the small batch is warm-up enough, and a large one takes a slow peer many seconds.
    predict_proba(X if case.device == "cuda" else batch)
    yield {"large_batch_seconds": median(time_call(case, predict_proba, X))}
    if case.device == "cuda":
        return
    if library.name == SUBJECT:
        yield {"bare_row_seconds": row_seconds}
    elif bare_predict := library.bare_predict(estimator):
        yield {"bare_row_seconds": warm_seconds(case, bare_predict, row)}
    yield from time_named_rows(trial, row, row_seconds)


def time_named_rows(trial: Trial, row: Array, row_seconds: float) -> Iterator[Metrics]:
    """The model is fitted on a frame, since a mismatch of names would time a warning."""
    import pandas as pd

    library, case = trial.library, trial.case
    names = [f"x{position}" for position in range(case.features)]
    table = Table(pd.DataFrame(trial.training.X, columns=names), trial.training.y)
    predict_proba = library.bind(library.fit_classifier(table, case.rounds).predict_proba)
    yield {"frame_seconds": warm_seconds(case, predict_proba, pd.DataFrame(row, columns=names))}
    if library.name == SUBJECT:
        record = dict(zip(names, row[0].tolist(), strict=True))
        yield {"dict_seconds": warm_seconds(case, predict_proba, record)}
    else:
        yield {"dict_seconds": row_seconds}
