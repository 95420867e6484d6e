"""The cases of every suite but the sweep."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.records import SUBJECT, Case, Measure, Policy

Shape = tuple[int, int]

FIT_SHAPES = {
    "cuda": [
        (10_000, 28),
        (100_000, 28),
        (1_000_000, 28),
        (10_000_000, 28),
        (500_000, 90),
        (400_000, 2000),
    ],
    "cpu": [(10_000, 28), (100_000, 28), (1_000_000, 28), (200_000, 90)],
}
FIT_DEPTHS = {"cuda": [6, 8], "cpu": [6]}
# Prediction time follows the number and depth of the trees, and this many rows fill them.
SERVING_TRAINING_ROWS = 50_000
MILLION_ROWS = (1_000_000, 28)
GROWTH_SHAPES = {"cuda": (3_000_000, 28), "cpu": (200_000, 28)}
GROWTH_FACTOR = 10


@dataclass(frozen=True, kw_only=True)
class Options:
    """The user's choices. `None` leaves a choice to the suite."""

    device: str
    threads: int
    repeats: int
    max_rounds_factor: int
    equal_loss: bool = True
    depthwise: bool = False
    data: str = ""
    shapes: Sequence[Shape] | None = None
    depths: Sequence[int] | None = None
    rounds: int | None = None


def grid(
    options: Options,
    shapes: Sequence[Shape],
    depths: Sequence[int] | None,
    rounds: int,
    **fields: Any,
) -> Iterator[Case]:
    """A case for each depth and shape, with the user's choices before the suite's defaults.

    Cases without `depths` have no cap on depth, whatever the user chose.
    """
    rounds = options.rounds or rounds
    for depth in (options.depths or depths) if depths else [None]:
        for rows, features in options.shapes or shapes:
            yield Case(
                device=options.device,
                threads=options.threads,
                repeats=options.repeats,
                rows=rows,
                features=features,
                depth=depth,
                rounds=rounds,
                max_rounds=rounds * options.max_rounds_factor,
                **fields,
            )


def equal_loss_measure(options: Options) -> tuple[Measure, ...]:
    return (Measure.EQUAL_LOSS,) if options.equal_loss else ()


def trained_on_fewer_rows(cases: Iterable[Case], training_rows: int) -> Iterator[Case]:
    """Makes each case's rows the ones to predict."""
    for case in cases:
        yield replace(case, rows=min(case.rows, training_rows), held_out_rows=case.rows)


def fit_cases(options: Options) -> Iterator[Case]:
    measures = (Measure.FIT, *equal_loss_measure(options))
    shapes, depths = FIT_SHAPES[options.device], FIT_DEPTHS[options.device]
    cases = grid(options, shapes, depths, 200, suite="fit", measures=measures)
    if not options.depthwise:
        return cases
    depthwise = {"variant": "depth-wise", "policy": Policy.DEPTHWISE, "peers": ("xgboost",)}
    return (replace(case, **depthwise) for case in cases)


def growth_cases(options: Options) -> Iterator[Case]:
    shapes, measures = [GROWTH_SHAPES[options.device]], (Measure.MEMORY, Measure.FIT)
    for case in grid(options, shapes, [6], 100, suite="growth", measures=measures, peers=()):
        yield case
        yield replace(case, rows=GROWTH_FACTOR * case.rows)


def startup_cases(options: Options) -> Iterator[Case]:
    # Sizes chosen for the other suites would bury start-up under the fit.
    small = replace(options, shapes=None, depths=None, rounds=None)
    return grid(small, [(2_000, 28)], [6], 100, suite="startup", measures=(Measure.STARTUP,))


def frames_cases(options: Options) -> Iterator[Case]:
    shapes, no_trees = [(100_000, 14), (1_000_000, 14)], replace(options, rounds=None)
    return grid(no_trees, shapes, None, 0, suite="frames", measures=(Measure.BINNING,))


def defaults_cases(options: Options) -> Iterator[Case]:
    return grid(
        options,
        [MILLION_ROWS],
        [6],
        1000,
        suite="defaults",
        measures=(Measure.EQUAL_LOSS,),
        peers=("xgboost",),
        reference=SUBJECT,
        untuned=True,
    )


def serving_cases(options: Options) -> Iterator[Case]:
    for variant, policy, leaves in (
        ("oblivious", Policy.NATIVE, None),
        ("depth-wise", Policy.DEPTHWISE, None),
        ("leaf-wise", Policy.LEAFWISE, 31),
    ):
        cases = grid(
            options,
            [MILLION_ROWS],
            [6],
            300,
            suite="serving",
            measures=(Measure.SERVING,),
            variant=variant,
            policy=policy,
            leaves=leaves,
        )
        yield from trained_on_fewer_rows(cases, SERVING_TRAINING_ROWS)
