"""Compares gpuboost's times with the fastest peer's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from bench.records import SUBJECT, Case, Result, grouped

FLOORS = {"cuda": 3.0, "cpu": 0.9}  # No line of the sweep should have a lower speed-up.
GROWING_COSTS = ("fit_seconds", "peak_host_bytes", "peak_device_bytes")


@dataclass(frozen=True)
class Speedup:
    """The fastest peer's time over gpuboost's: above 1, gpuboost is faster."""

    ratio: float
    peer: str


@dataclass(frozen=True)
class Comparison:
    """One time compared across cases. A case has `None` if gpuboost or every peer lacks it."""

    by_case: dict[Case, Speedup | None]

    @property
    def ratios(self) -> list[float]:
        return [speedup.ratio for speedup in self.by_case.values() if speedup]

    @property
    def geometric_mean(self) -> float | None:
        return geometric_mean(self.ratios) if self.ratios else None

    @property
    def lowest(self) -> Case | None:
        ratios = {case: speedup.ratio for case, speedup in self.by_case.items() if speedup}
        return min(ratios, key=ratios.__getitem__, default=None)

    @property
    def under_floor(self) -> list[Case]:
        speedups = self.by_case.items()
        return [case for case, its in speedups if its and its.ratio < FLOORS[case.device]]


def speedup(results: Sequence[Result], metric: str) -> Speedup | None:
    """Compares the results of one case."""
    seconds = {each.library: each.metrics[metric] for each in results if metric in each.metrics}
    own_seconds = seconds.pop(SUBJECT, None)
    if own_seconds is None or not seconds:
        return None
    peer = min(seconds, key=seconds.__getitem__)
    return Speedup(seconds[peer] / own_seconds, peer)


def compare(results: Sequence[Result], metric: str) -> Comparison:
    by_case = grouped(results, lambda result: result.case)
    return Comparison({case: speedup(group, metric) for case, group in by_case.items()})


def growth(results: Sequence[Result], factor: int) -> Iterator[tuple[Result, dict[str, float]]]:
    """Each result that has a twin on `factor` times the rows, and the twin's costs over its own."""
    metrics = {(result.case.identity, result.library): result.metrics for result in results}
    for small in results:
        twin = replace(small.case, rows=factor * small.case.rows)
        large = metrics.get((twin.identity, small.library), {})
        costs = [name for name in GROWING_COSTS if name in large and small.metrics.get(name)]
        if costs:
            yield small, {name: large[name] / small.metrics[name] for name in costs}
