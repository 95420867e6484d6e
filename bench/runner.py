"""Runs a suite's cases: one library after another, each in a process of its own."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import worker
from bench.libraries import LIBRARIES
from bench.process import run_in_process, stream_from_process
from bench.records import Case, Measure, Metrics, Result, Status
from bench.worker import Assignment

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
CACHE_VARIABLES = ("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")

Plan = Mapping[Case, Sequence[str]]


def run_suite(plan: Plan, earlier: Iterable[Result] = ()) -> Iterator[Result]:
    """Yields a result for every case and library of a plan.

    The reference goes first, as it sets the target loss. If it is not run, `earlier` may have it.
    """
    references = {case.reference for case in plan}
    libraries = dict.fromkeys(name for names in plan.values() for name in names)
    known = list(earlier)
    for library in sorted(libraries, key=lambda name: name not in references):
        targets = {
            each.case.identity: each.metrics.get("loss")
            for each in known
            if each.library == each.case.reference
        }
        assignments = [(case, targets.get(case.identity)) for case in plan if library in plan[case]]
        for result in run_library(library, assignments):
            known.append(result)
            yield result


def run_library(library: str, assignments: Sequence[Assignment]) -> Iterator[Result]:
    """Cases share a process, since starting one can take longer than a fit."""
    shared = []
    for case, target_loss in assignments:
        if find_spec(library) is None:
            yield Result(case, library, status=Status.MISSING, error="not installed")
        elif feature := LIBRARIES[library].lacks(case):
            yield Result(case, library, status=Status.LEFT_OUT, error=f"it has no {feature}")
        elif Measure.STARTUP in case.measures:
            metrics, error = time_start_up(case, library)
            yield Result(case, library, metrics, Status.FAILED if error else Status.OK, error)
        elif {Measure.MEMORY, Measure.BINNING} & set(case.measures):
            # Memory that an earlier case left in a pool would hide this one's peak.
            yield from run_together(library, [(case, target_loss)])
        else:
            shared.append((case, target_loss))
    yield from run_together(library, shared)


def run_together(library: str, assignments: Sequence[Assignment]) -> Iterator[Result]:
    """If the process dies, the case in hand has failed, and a new process takes the rest."""
    waiting = list(assignments)
    while waiting:
        job, metrics = partial(worker.measure_each, library, tuple(waiting)), {}
        for part in stream_from_process(job, thread_environment(waiting[0][0])):
            metrics |= part
            if "status" in part:
                status, error = Status(metrics.pop("status")), metrics.pop("error", "")
                yield Result(waiting.pop(0)[0], library, metrics, status, error)
                metrics = {}
        if waiting:
            error = metrics.pop("error", "it exited early")
            yield Result(waiting.pop(0)[0], library, metrics, Status.FAILED, error)


def thread_environment(case: Case) -> dict[str, str]:
    return dict.fromkeys(THREAD_VARIABLES, str(case.threads))


def time_start_up(case: Case, library: str) -> tuple[Metrics, str]:
    """Times two whole processes. The first finds the kernel caches empty, and fills them."""
    metrics: Metrics = {}
    with TemporaryDirectory() as directory:
        caches = {name: str(Path(directory, name)) for name in CACHE_VARIABLES}
        for state in ("cold", "warm"):
            start = time.perf_counter()
            parts, error = run_in_process(
                partial(worker.start_up, library, case), thread_environment(case) | caches
            )
            if error:
                return metrics, error
            metrics[f"{state}_seconds"] = time.perf_counter() - start
            metrics["version"] = parts.pop("version")
            metrics |= {f"{state}_{name}": seconds for name, seconds in parts.items()}
    return metrics, ""
