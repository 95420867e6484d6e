"""The benchmark's logic. Nothing here depends on a timing or needs a peer library."""

import itertools
import json
import math
import os
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from bench import report, runner, timing, worker
from bench.__main__ import choose_libraries, make_parser
from bench.cases import Options
from bench.data import make_frame, make_one_hot, make_table
from bench.equal_loss import rounds_to_reach
from bench.libraries import LIBRARIES
from bench.losses import mean_loss
from bench.operations import check_shap
from bench.process import run_in_process
from bench.ratios import Speedup, compare
from bench.records import Measure, Result, Status, Task
from bench.suites import SUITES

OPTIONS = Options(device="cpu", threads=2, repeats=3, max_rounds_factor=5)
CASES = list(SUITES["fit"].cases(OPTIONS))
CONTEXT = {
    "hardware": {"cpu": "a CPU", "gpu": None},
    "options": {"threads": 2, "repeats": 3},
    "versions": {"python": "3.12"},
}


def fit_results(case, **seconds):
    return [Result(case, library, {"fit_seconds": value}) for library, value in seconds.items()]


@pytest.mark.parametrize(
    ("target", "expected_rounds", "expected_fits"),
    [
        (1.0, 1, [10]),
        (1 / 10, 10, [10]),
        (1 / 10 - 1e-8, 10, [10]),
        (1 / 11, 11, [10, 20]),
        (1 / 50, 50, [10, 20, 40, 50]),
        (1 / 51, None, [10, 20, 40, 50]),
    ],
)
def test_fits_grow_until_the_target_or_the_cap(target, expected_rounds, expected_fits):
    fits = []

    def loss_curve(rounds):
        fits.append(rounds)
        return 1 / np.arange(1, rounds + 1)

    assert rounds_to_reach(target, loss_curve, 10, 50) == expected_rounds
    assert fits == expected_fits


def test_an_overfitting_curve_counts_its_first_crossing():
    assert rounds_to_reach(0.6, lambda _: [0.7, math.nan, 0.55, 0.5, 0.6], 5, 5) == 3


def test_each_case_is_compared_with_its_own_fastest_peer():
    results = [
        *fit_results(CASES[0], gpuboost=1, xgboost=8, catboost=9),
        *fit_results(CASES[1], gpuboost=4, xgboost=8, catboost=2),
    ]
    comparison = compare(results, "fit_seconds")
    assert list(comparison.by_case.values()) == [Speedup(8, "xgboost"), Speedup(0.5, "catboost")]
    assert comparison.geometric_mean == pytest.approx(2)


def test_the_mean_says_how_many_cases_it_leaves_out():
    results = [
        *fit_results(CASES[0], gpuboost=1, xgboost=3),
        *fit_results(CASES[1], gpuboost=1),
        *fit_results(CASES[2], xgboost=1),
    ]
    assert "**3.00×** (1 of 3 cases" in report.to_markdown(CONTEXT, results)
    record = json.loads(report.to_json(CONTEXT, results))["speedups"]["fit"]["fit_seconds"]
    assert [case["ratio"] for case in record["cases"]] == [3, None, None]


def test_gaps_in_the_table_give_their_reason():
    results = [
        Result(CASES[0], "gpuboost", {"target_loss": 0.5, "lowest_loss": 0.6}),
        Result(CASES[0], "xgboost", status=Status.FAILED, error="out of memory"),
        Result(CASES[0], "catboost", status=Status.MISSING, error="not installed"),
        Result(CASES[0], "lightgbm", {"fit_seconds": 1.0}),
    ]
    markdown = report.to_markdown(CONTEXT, results)
    assert "not reached in 1,000 rounds (0.6000 > 0.5000)" in markdown
    assert "failed: out of memory" in markdown
    assert "missing: not installed" in markdown
    assert "no xgboost loss to aim for" in markdown


@pytest.fixture
def targets_given(monkeypatch):
    """Runs no library. Each reports the length of its name as its loss."""
    given = []

    def run_library(library, assignments):
        for case, target_loss in assignments:
            given.append((library, target_loss))
            yield Result(case, library, {"loss": len(library)})

    monkeypatch.setattr(runner, "run_library", run_library)
    return given


def test_the_reference_runs_first_and_sets_the_target(targets_given):
    list(runner.run_suite({CASES[0]: ["gpuboost", "xgboost", "catboost"]}))
    assert targets_given == [("xgboost", None), ("gpuboost", 7), ("catboost", 7)]


def test_an_earlier_run_can_set_the_target(targets_given):
    earlier = [Result(replace(CASES[0], repeats=1), "xgboost", {"loss": 0.5})]
    list(runner.run_suite({case: ["gpuboost"] for case in CASES[:2]}, earlier))
    assert targets_given == [("gpuboost", 0.5), ("gpuboost", None)]


def test_a_missing_library_has_a_result():
    (result,) = runner.run_suite({CASES[0]: ["no_such_library"]})
    assert result.status is Status.MISSING


def die_on_the_second_case(name, assignments):
    for case, _ in assignments:
        yield {"process": os.getpid()}
        if case == CASES[1]:
            os._exit(3)
        yield {"status": "ok"}


def test_cases_share_a_process_until_it_dies(monkeypatch):
    monkeypatch.setattr(worker, "measure_each", die_on_the_second_case)
    results = list(runner.run_suite({case: ["gpuboost"] for case in CASES}))
    assert [result.case for result in results] == CASES
    assert [result.error for result in results] == ["", "exit status 3", "", ""]
    first, second, third, fourth = (result.metrics["process"] for result in results)
    assert first == second != third == fourth


@pytest.mark.parametrize(
    ("seconds", "repeats", "expected_calls"), [(0.01, 1, 5), (0.2, 1, 3), (0.4, 1, 1), (0.4, 2, 2)]
)
def test_short_calls_are_repeated(seconds, repeats, expected_calls, monkeypatch):
    clock = SimpleNamespace(perf_counter=itertools.count(step=seconds).__next__)
    monkeypatch.setattr(timing, "time", clock)
    assert len(timing.time_calls(int, "cpu", repeats)) == expected_calls


def yield_then(ending):
    yield {"setting": os.environ["BENCH_SETTING"]}
    ending()


@pytest.mark.parametrize(
    ("ending", "expected_error"),
    [
        (int, ""),
        (partial(bytes, -1), "ValueError: negative count"),
        (partial(os._exit, 3), "exit status 3"),
    ],
)
def test_a_process_keeps_its_figures_however_it_ends(ending, expected_error):
    outcome = run_in_process(partial(yield_then, ending), {"BENCH_SETTING": "set"})
    assert outcome == ({"setting": "set"}, expected_error)


def test_options_override_every_suite_but_startup():
    options = replace(OPTIONS, shapes=[(300_000, 5)], depths=[3], rounds=7, equal_loss=False)
    (fit,), (predict, *_) = SUITES["fit"].cases(options), SUITES["serving"].cases(options)
    assert (fit.rows, fit.features, fit.depth, fit.rounds) == (300_000, 5, 3, 7)
    assert Measure.EQUAL_LOSS not in fit.measures
    assert (predict.rows, predict.held_out_rows) == (50_000, 300_000)
    assert list(SUITES["startup"].cases(options)) == list(SUITES["startup"].cases(OPTIONS))


@pytest.mark.parametrize("text", ["1000", "0x28", "1e6x28", "10x"])
def test_a_malformed_shape_is_refused(text):
    with pytest.raises(SystemExit):
        make_parser().parse_args(["--shapes", text])


@pytest.mark.parametrize("features", [1, 28, 90])
def test_a_seed_fixes_the_table(features):
    first, again, other = (make_table(200, features, seed, "cpu") for seed in (0, 0, 1))
    assert first.X.dtype == first.y.dtype == np.float32
    assert all(map(np.array_equal, first, again))
    assert not np.array_equal(first.X, other.X)
    assert set(first.y) == {0, 1}


def test_the_frame_has_ten_text_columns_up_to_a_level_for_each_row():
    X, y = make_frame(500, 14, 0)
    assert X.shape == (len(y), 14)
    assert X.nunique().tolist()[:10] == [2, 5, 12, 30, 100, 300, 500, 500, 50, 500]
    assert [dtype.kind == "f" for dtype in X.dtypes] == [False] * 10 + [True] * 4


def test_frames_are_compared_with_catboost_at_two_sizes():
    cases = list(SUITES["frames"].cases(replace(OPTIONS, depths=[3, 4])))
    assert [case.label for case in cases] == ["100,000 × 14", "1,000,000 × 14"]
    results = [
        Result(cases[0], library, {"binning_seconds": seconds})
        for library, seconds in zip(SUITES["frames"].libraries, (1, 4), strict=True)
    ]
    assert "4.00× catboost" in report.to_markdown(CONTEXT, results)


def test_log_loss_takes_raw_scores():
    loss = mean_loss(Task.BINARY, [0.0, 1000.0, 1000.0], np.array([1.0, 1.0, 0.0]), "cpu")
    assert loss == pytest.approx((math.log(2) + 1000) / 3)


def tiny_case(suite, variant="", **changes):
    options = replace(OPTIONS, threads=1, repeats=1, shapes=[(500, 6)], rounds=4)
    case = next(case for case in SUITES[suite].cases(options) if case.variant == variant)
    return replace(case, held_out_rows=300, **changes)


def figures(case):
    parts = worker.measure("gpuboost", case, None)
    return {name: value for part in parts for name, value in part.items()}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("suite", SUITES)
def test_labels_tell_a_suites_cases_apart(suite, device):
    labels = [case.label for case in SUITES[suite].cases(replace(OPTIONS, device=device))]
    assert len(set(labels)) == len(labels) > 0


@pytest.mark.parametrize(
    ("task", "link", "expected"),
    [
        (Task.SQUARED_ERROR, np.positive, metrics.mean_squared_error),
        (Task.ABSOLUTE_ERROR, np.positive, metrics.mean_absolute_error),
        (Task.HUBER, np.positive, lambda y, score: special.huber(1, y - score).mean()),
        (Task.QUANTILE, np.positive, partial(metrics.mean_pinball_loss, alpha=0.9)),
        (Task.POISSON, np.exp, metrics.mean_poisson_deviance),
        (Task.GAMMA, np.exp, metrics.mean_gamma_deviance),
        (Task.TWEEDIE, np.exp, partial(metrics.mean_tweedie_deviance, power=1.5)),
        (Task.MULTICLASS, partial(special.softmax, axis=1), metrics.log_loss),
        (
            Task.RANKING,
            lambda score: score.reshape(-1, 100),
            lambda y, score: 1 - metrics.ndcg_score(2 ** y.reshape(-1, 100) - 1, score, k=10),
        ),
    ],
)
def test_losses_match_their_references_on_their_own_targets(task, link, expected):
    y = make_table(300, 28, 0, "cpu", task, classes=100).y
    scores = np.random.default_rng(0).normal(size=(300, 100) if task is Task.MULTICLASS else 300)
    assert mean_loss(task, scores, y, "cpu") == pytest.approx(expected(y, link(scores)), rel=1e-5)


def test_each_one_hot_row_has_one_level_of_each_variable():
    X, y = make_one_hot(50, 200, 0)
    assert (X.toarray().reshape(50, 20, 10).sum(axis=2) == 1).all()
    assert set(y) == {0, 1}


def test_a_peer_without_the_feature_is_left_out_with_the_reason(monkeypatch):
    monkeypatch.setattr(runner, "find_spec", lambda name: True)
    results = list(runner.run_suite({tiny_case("sweep", "gamma"): ["catboost"]}))
    assert "catboost, left out: it has no gamma loss" in report.to_markdown(CONTEXT, results)


def test_peers_follow_the_case_and_the_device_unless_named():
    case = tiny_case("fit")
    assert choose_libraries(case, None) == list(LIBRARIES)
    assert choose_libraries(tiny_case("defaults"), None) == ["gpuboost", "xgboost"]
    assert choose_libraries(tiny_case("growth"), None) == ["gpuboost"]
    assert choose_libraries(replace(case, device="cuda"), None) == ["gpuboost", "xgboost"]
    assert choose_libraries(case, ["catboost"]) == ["catboost"]


def test_only_the_defaults_suite_leaves_settings_to_gpuboost():
    untuned = LIBRARIES["gpuboost"](tiny_case("defaults")).parameters(4)
    assert set(untuned) == {"device", "n_jobs", "verbose"}
    textbook = {"subsample": 1, "random_strength": 0, "leaf_steps": 1, "min_child_samples": 1}
    assert textbook.items() <= LIBRARIES["gpuboost"](CASES[0]).parameters(4).items()


@pytest.mark.parametrize("repeats", [1, 2])
def test_no_fit_is_made_only_to_be_scored(repeats, monkeypatch):
    library, fitted_rounds = LIBRARIES["gpuboost"], []
    fit = library.fit

    def counted_fit(self, table, rounds, watched):
        fitted_rounds.append(rounds)
        return fit(self, table, rounds, watched)

    monkeypatch.setattr(library, "fit", counted_fit)
    monkeypatch.setattr(timing, "SHORT_CALL_SECONDS", 0)
    case = tiny_case("fit", repeats=repeats)
    assert {"fit_seconds", "loss"} <= figures(case).keys()
    assert fitted_rounds.count(case.rounds) == repeats


def test_the_fit_suite_can_be_grown_depthwise():
    cases = list(SUITES["fit"].cases(replace(OPTIONS, device="cuda", depthwise=True)))
    policies = [LIBRARIES["gpuboost"](case).parameters(4)["grow_policy"] for case in cases]
    assert policies == ["depthwise"] * 12


def test_growth_is_the_larger_fits_cost_over_the_smallers():
    small, large = SUITES["growth"].cases(OPTIONS)
    results = [
        Result(small, "gpuboost", {"fit_seconds": 2.0, "peak_host_bytes": 100}),
        Result(large, "gpuboost", {"fit_seconds": 19.0, "peak_host_bytes": 1200}),
    ]
    assert "Whole fit 9.50×; Peak host memory 12.00×" in report.to_markdown(CONTEXT, results)


def test_shap_values_must_sum_to_the_raw_scores():
    check_shap(np.ones((2, 3)), np.full(2, 3.0))
    with pytest.raises(RuntimeError, match="miss the raw scores"):
        check_shap(np.ones((2, 3)), np.full(2, 2.0))
