"""Times the one operation of a line of the sweep."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from bench.devices import Array, to_host
from bench.libraries import Library, Model
from bench.peer_script import write_file
from bench.records import Case, Form, Metrics, Operation
from bench.timing import MIN_PREDICT_SECONDS, time_calls
from bench.trial import WARM_UP_ROUNDS, Trial

SHAP_TOLERANCE = 1e-3  # Wide enough for the peers that add up in float32.
WARM_UP_BATCH_ROWS = {Operation.PREDICT: 20_000, Operation.EXPLAIN: 200}


def headline(samples: Sequence[float]) -> Metrics:
    return {"seconds": median(samples), "samples": samples}


def timed(case: Case, work: Callable[[], object], min_total_seconds: float = 0.0) -> Metrics:
    return headline(time_calls(work, case.device, case.repeats, min_total_seconds))


@lru_cache(4)
def fit_once(library: type[Library], case: Case) -> Model:
    trial = Trial(library(case))
    trial.check_device(trial.model)
    return trial.model


def shared_model(trial: Trial) -> Model:
    """Lines that differ only in what they do with a model have the same one."""
    form = Form.FASTEST if trial.case.form is Form.NUMPY else trial.case.form
    unnamed = replace(trial.case, group="", variant="", held_out_rows=0)
    return fit_once(type(trial.library), replace(unnamed, operation=Operation.FIT, form=form))


def warm_up_batch(trial: Trial) -> Array:
    """On a CPU a slow peer takes seconds over the whole batch, and a part warms it as well."""
    X, case = trial.held_out.X, trial.case
    return X if case.device == "cuda" else X[: WARM_UP_BATCH_ROWS[case.operation]]


def time_fit(trial: Trial) -> Iterator[Metrics]:
    trial.warm_up()
    yield headline(trial.time_fits(trial.case.rounds))
    yield {"loss": trial.held_out_loss(trial.model)}


def time_cross_validation(trial: Trial) -> Iterator[Metrics]:
    cross_validate, losses = partial(trial.library.cross_validate, trial.training), []
    cross_validate(WARM_UP_ROUNDS)
    yield timed(trial.case, lambda: losses.append(cross_validate(trial.case.rounds)))
    yield {"loss": losses[0]}


def time_prediction(trial: Trial) -> Iterator[Metrics]:
    X, timings = trial.held_out.X, []
    for predict in trial.library.predictors(shared_model(trial), X):
        predict(warm_up_batch(trial))
        timings.append(timed(trial.case, partial(predict, X), MIN_PREDICT_SECONDS))
    # The samples of a one-row call run to thousands.
    yield {"seconds": min(timing["seconds"] for timing in timings)}


def time_shap(trial: Trial) -> Iterator[Metrics]:
    library, model, batch = trial.library, shared_model(trial), warm_up_batch(trial)
    values, scores = library.shap_values(model, batch), library.raw_scores(model, batch)
    check_shap(to_host(values), to_host(scores))
    yield timed(trial.case, partial(library.shap_values, model, trial.held_out.X))


def check_shap(values: np.ndarray, raw_scores: np.ndarray) -> None:
    error = np.abs(values.sum(axis=1) - raw_scores).max()
    if not error <= SHAP_TOLERANCE:
        raise RuntimeError(f"SHAP values miss the raw scores by up to {error:.3g}")


def time_model_file(trial: Trial) -> Iterator[Metrics]:
    """The loss is that of the model read back."""
    library = trial.library
    with TemporaryDirectory() as folder:
        path = Path(folder, library.model_file)
        save, load = partial(library.save, shared_model(trial), path), partial(library.load, path)
        save()
        yield {"loss": trial.held_out_loss(load())}
        work = save if trial.case.operation is Operation.SAVE else load
        yield {"seconds": timed(trial.case, work, MIN_PREDICT_SECONDS)["seconds"]}


def time_command(trial: Trial) -> Iterator[Metrics]:
    library, case = trial.library, trial.case
    with TemporaryDirectory() as folder:
        data, output = Path(folder, f"data.{case.form}"), Path(folder, library.model_file)
        write_file(trial.training, data, case.form)
        if library.compiles_kernels:
            library.run_command(data, WARM_UP_ROUNDS, output)
        yield timed(case, partial(library.run_command, data, case.rounds, output))
        yield {"loss": trial.held_out_loss(library.load(output))}


TIMERS = {
    Operation.FIT: time_fit,
    Operation.CROSS_VALIDATE: time_cross_validation,
    Operation.PREDICT: time_prediction,
    Operation.EXPLAIN: time_shap,
    Operation.SAVE: time_model_file,
    Operation.LOAD: time_model_file,
    Operation.COMMAND: time_command,
}


def time_operation(trial: Trial) -> Iterator[Metrics]:
    return TIMERS[trial.case.operation](trial)
