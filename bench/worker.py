"""What runs in a library's own process. Figures are yielded as they come, to outlive a failure."""

import time
import traceback
from collections.abc import Iterator, Sequence
from statistics import median

from bench.data import TRAINING_SEED, make_frame, make_table
from bench.devices import synchronize
from bench.libraries import LIBRARIES, Library
from bench.memory import peak_memory
from bench.operations import time_operation
from bench.process import describe_error
from bench.records import Case, Measure, Metrics, MissingDataError, Status
from bench.serving import time_serving
from bench.timing import time_calls
from bench.trial import WARM_UP_ROWS, Trial

Assignment = tuple[Case, float | None]  # with the target of time to equal loss


def measure_each(name: str, assignments: Sequence[Assignment]) -> Iterator[Metrics]:
    """Each case's figures end with an item that has its "status"."""
    for case, target_loss in assignments:
        try:
            yield from measure(name, case, target_loss)
        except (ModuleNotFoundError, MissingDataError) as error:
            yield {"status": Status.MISSING, "error": str(error)}
        except Exception as error:
            traceback.print_exc()
            # If the error has spoiled the CUDA context this raises, and a new process takes over.
            synchronize(case.device)
            yield {"status": Status.FAILED, "error": describe_error(error)}
        else:
            yield {"status": Status.OK}


def measure(name: str, case: Case, target_loss: float | None) -> Iterator[Metrics]:
    library = LIBRARIES[name](case)
    yield {"version": library.package.__version__}
    if Measure.BINNING in case.measures:
        yield from bin_frame(library)
    elif Measure.OPERATION in case.measures:
        yield from time_operation(Trial(library))
    else:
        trial = Trial(library)
        trial.warm_up()
        is_serving = Measure.SERVING in case.measures
        yield from time_serving(trial) if is_serving else measure_training(trial, target_loss)


def measure_training(trial: Trial, target_loss: float | None) -> Iterator[Metrics]:
    case = trial.case
    # Memory goes first: after a full-size fit, a library's own pool would hide the next one's peak.
    if Measure.MEMORY in case.measures:
        yield trial.memory()
    if Measure.FIT in case.measures:
        yield trial.fit()
    loss = trial.held_out_loss(trial.model)
    yield {"loss": loss}
    if trial.library.name == case.reference:
        target_loss = loss
    if Measure.EQUAL_LOSS in case.measures and target_loss is not None:
        yield trial.equal_loss(target_loss)


def bin_frame(library: Library) -> Iterator[Metrics]:
    case = library.case
    library.binned(make_frame(WARM_UP_ROWS, case.features, TRAINING_SEED))
    table = make_frame(case.rows, case.features, TRAINING_SEED)
    with peak_memory(case.device) as peaks:
        library.binned(table)
    yield peaks
    samples = time_calls(lambda: library.binned(table), case.device, case.repeats)
    yield {"binning_seconds": median(samples), "binning_samples": samples}


def start_up(name: str, case: Case) -> Iterator[Metrics]:
    """A user's first program. The caller times the whole process; these figures split it up."""
    # Host data keeps the kernels that generate a table out of the time.
    table = make_table(case.rows, case.features, TRAINING_SEED, "cpu")
    start = time.perf_counter()
    library = LIBRARIES[name](case)
    imported = time.perf_counter()
    library.raw_scores(library.fit(table, case.rounds), table.X)
    yield {
        "version": library.package.__version__,
        "import_seconds": imported - start,
        "fit_and_predict_seconds": time.perf_counter() - imported,
    }
