"""The sweep: its lines at a tiny size, its summary, merged runs and the chart."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bench import chart, operations, real_cache, real_tables, report, timing, worker
from bench.cases import Options
from bench.data import HELD_OUT_SEED, TRAINING_SEED
from bench.inputs import case_table
from bench.libraries import LIBRARIES
from bench.merge import Run, read_runs
from bench.ratios import compare
from bench.records import Form, Operation, Result, Source, Status
from bench.sweep import sweep_cases

OPTIONS = Options(device="cpu", threads=1, repeats=1, max_rounds_factor=5)
LINES = list(sweep_cases(OPTIONS))
TINY = {case.variant: case for case in sweep_cases(replace(OPTIONS, shapes=[(400, 9)], rounds=3))}
CONTEXT = {
    "started": "a time",
    "hardware": {"cpu": "a CPU", "gpu": None},
    "options": {"threads": 1, "repeats": 1},
    "versions": {},
}


@pytest.fixture(autouse=True)
def one_call_each(monkeypatch):
    monkeypatch.setattr(timing, "SHORT_CALL_SECONDS", 0)
    monkeypatch.setattr(operations, "MIN_PREDICT_SECONDS", 0)


def figures(case):
    parts = worker.measure_each("gpuboost", [(case, None)])
    return {name: value for part in parts for name, value in part.items()}


@pytest.mark.parametrize("name", [name for name in TINY if TINY[name].source is not Source.REAL])
def test_each_synthetic_line_has_a_time_and_each_fit_a_loss(name, monkeypatch):
    if TINY[name].form is Form.CSV:
        # The command's warm-up is another whole process, which the Parquet line covers.
        monkeypatch.setattr(LIBRARIES["gpuboost"], "compiles_kernels", False)
    measured = figures(TINY[name])
    assert measured["status"] is Status.OK, measured["error"]
    assert measured["seconds"] > 0
    if TINY[name].operation not in (Operation.PREDICT, Operation.EXPLAIN):
        assert math.isfinite(measured["loss"])


def test_the_interface_does_not_change_the_model():
    names = ["NumPy, fit", "pandas, fit", "polars, fit", "Dataset, refit", "load"]
    losses = [figures(replace(TINY[name], held_out_rows=400))["loss"] for name in names]
    assert losses == pytest.approx([losses[0]] * len(names))


@pytest.mark.parametrize("group", ["policies", "sampling", "constraints"])
def test_each_setting_reaches_gpuboost(group):
    cases = [TINY["NumPy, fit"], *(case for case in TINY.values() if case.group == group)]
    settings = {repr(LIBRARIES["gpuboost"](case).parameters(3)) for case in cases}
    assert len(settings) == len(cases)


def test_a_real_table_comes_from_its_package_once_and_then_from_the_folder(tmp_path, monkeypatch):
    y = np.arange(200) % 2
    X = pd.DataFrame({"side": pd.Categorical(np.where(y, "left", None)), "size": np.arange(200.0)})
    loads = [(X, y)]
    monkeypatch.setitem(
        real_cache.BY_NAME, "credit", real_tables.Table("credit", "binary", loads.pop)
    )
    case = replace(TINY["credit"], data_folder=str(tmp_path))
    assert figures(case)["loss"] < math.log(2)
    real_cache.split_table.cache_clear()
    training, held_out = (case_table(case, seed).X for seed in (TRAINING_SEED, HELD_OUT_SEED))
    assert len(held_out) == 40
    pd.testing.assert_frame_equal(pd.concat([training, held_out]).sort_index(), X)


def test_a_line_without_its_data_or_that_fails_does_not_stop_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(real_tables, "FASHION_FOLDER", tmp_path / "absent")
    absent = replace(TINY["fashion_mnist"], data_folder=str(tmp_path))
    cases = [absent, replace(TINY["depth 3"], depth=99), TINY["depth 3"]]
    parts = worker.measure_each("gpuboost", [(case, None) for case in cases])
    statuses = [part["status"] for part in parts if "status" in part]
    assert statuses == [Status.MISSING, Status.FAILED, Status.OK]


def timed(case, **seconds):
    return [Result(case, library, {"seconds": value}) for library, value in seconds.items()]


@pytest.mark.parametrize(("device", "count"), [("cpu", "0.9×: 1 of 3"), ("cuda", "3×: 2 of 3")])
def test_the_report_ends_with_the_mean_the_lowest_and_the_count_under_the_floor(device, count):
    a, b, c, d = (replace(case, device=device) for case in LINES[:4])
    results = [
        *timed(a, gpuboost=1, xgboost=8),
        *timed(b, gpuboost=2, xgboost=9, catboost=1),
        *timed(c, gpuboost=1, xgboost=2),
        *timed(d, gpuboost=1),
    ]
    assert report.to_markdown(CONTEXT, results).splitlines()[-3:] == [
        "- Geometric mean: **2.00×** (3 of 4 lines have a ratio)",
        f"- Lowest: 0.50× catboost ({b.label})",
        f"- Under {count}",
    ]


def merged(folder, *runs):
    paths = [folder / f"{position}.json" for position in range(len(runs))]
    for path, results in zip(paths, runs, strict=True):
        path.write_text(report.to_json(CONTEXT, results))
    return read_runs(paths)


def test_results_come_back_from_json_as_they_were(tmp_path):
    results = [Result(case, "gpuboost", status=Status.FAILED, error="why") for case in LINES]
    (run,) = merged(tmp_path, results).values()
    assert repr(run.results) == repr(results)


def test_the_later_file_wins_for_each_line_and_library(tmp_path):
    first = [*timed(LINES[0], gpuboost=4, xgboost=8), *timed(LINES[1], gpuboost=2, xgboost=6)]
    second = timed(replace(LINES[0], repeats=3, data_folder="elsewhere"), gpuboost=1)
    assert compare(merged(tmp_path, first, second)["cpu"].results, "seconds").ratios == [8, 3]


def test_no_ratio_is_taken_across_sizes_or_devices(tmp_path):
    others = [replace(LINES[0], rows=7), replace(LINES[0], device="cuda")]
    runs = merged(tmp_path, timed(LINES[0], xgboost=8), *(timed(its, gpuboost=1) for its in others))
    assert [compare(run.results, "seconds").ratios for run in runs.values()] == [[], []]


def test_a_file_of_another_kind_is_refused_by_name(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(ValueError, match=r"other\.json is not a --json file"):
        read_runs([tmp_path / "other.json"])


def test_the_chart_has_a_bar_from_one_to_each_ratio_with_the_gpu_first():
    cpu = [*timed(LINES[0], gpuboost=2, xgboost=1), *timed(LINES[1], gpuboost=1)]
    gpu = timed(replace(LINES[0], device="cuda"), gpuboost=1, xgboost=5)
    figure = chart.draw({"cpu": Run(CONTEXT, cpu), "cuda": Run(CONTEXT, gpu)})
    bars = [bar for axes in figure.axes for group in axes.containers for bar in group]
    assert [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in bars] == [(1, 5), (1, 0.5)]
