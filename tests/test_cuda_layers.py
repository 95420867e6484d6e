"""What the emulator and the stand-in for CuPy say of the engine, and proof that they bite."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests import internals
from tests.conftest import emulation, unavailable
from tests.emulation import sanitizer_environment, usage
from tests.engine import assert_same_model, classifier, regressor, table

UNDER_THE_SANITIZER = """
import sys
sys.modules["cupy"] = None  # Real CuPy is slow to import under the sanitizer.
from tests.emulation import emulated_cupy
from tests.engine import regressor, table
from tests.stress import CASES, fit_case

with emulated_cupy() as cupy:
    for case in CASES:
        model = fit_case(case, "cuda")
    X, y = table(77, 5)
    for policy in ("oblivious", "depthwise"):
        model = regressor(n_estimators=33, max_depth=2, grow_policy=policy).fit(X, y)
        for n_rows in (1, 4099):
            model.predict(cupy.asarray(table(n_rows, 5)[0]))
    X, y = table(999, 130)  # more columns than prediction keeps in shared memory
    model = regressor(n_estimators=5, max_depth=7, grow_policy="depthwise").fit(X, y)
    model.predict(cupy.asarray(X))
print("in bounds")
"""


def test_no_kernel_strays_out_of_bounds():
    with emulation():
        environment = sanitizer_environment()
    command = [sys.executable, "-c", UNDER_THE_SANITIZER]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "in bounds" in result.stdout, result.stderr


@pytest.mark.parametrize("make", [regressor, classifier])
def test_a_round_is_one_graph_launch_with_no_host_read(make):
    X, y = table()

    def counters(n_rounds):
        with emulation():
            make(n_estimators=n_rounds, max_depth=1, device="cuda").fit(
                X, y > 0, eval_set=[(X, y > 0)]
            )
            return np.array([usage().graph_launches, usage().kernel_launches, usage().host_reads])

    with internals.instant_rounds():
        assert (counters(25) - counters(5)).tolist() == [20, 0, 0]


def test_every_stage_has_an_nvtx_range():
    X, y = table()
    with emulation(), internals.nvtx_ranges() as names:
        regressor(device="cuda").fit(X, y)
    stages = {
        "round",
        "gradients",
        "histograms",
        "find splits",
        "route",
        "leaves",
    }
    assert stages <= names


def without_each_barrier(file):
    source = internals.kernel_source(file)
    barriers = re.compile(r"__syncthreads\(\);").finditer(source, source.index("__global__"))
    return [{file: source[: found.start()] + source[found.end() :]} for found in barriers]


@pytest.mark.parametrize("broken", without_each_barrier("histograms.cu"))
def test_a_removed_barrier_changes_the_model(broken):
    X, y = table(5000)
    models = []
    for backwards in (False, True):
        with emulation(backwards=backwards), internals.fresh_kernels(broken):
            models.append(regressor(n_estimators=1, max_depth=4, device="cuda").fit(X, y))
    expected = regressor(n_estimators=1, max_depth=4).fit(X, y)
    with pytest.raises(AssertionError):
        [assert_same_model(model, expected) for model in models]


def test_a_wrong_argument_type_fails_a_fit():
    source = internals.kernel_source("sums.cu").replace("const double*", "const float*")
    with (
        emulation(),
        internals.fresh_kernels({"sums.cu": source}),
        pytest.raises(TypeError, match="must hold float32, not float64"),
    ):
        regressor(device="cuda").fit(*table())


def test_the_emulator_catches_an_argument_that_the_launcher_lets_through():
    with emulation(), internals.unchecked_launches(), pytest.raises(TypeError, match="4 bytes"):
        regressor(device="cuda").fit(*table())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda xp: {"values": np.ones(4)}, "values must be an array on GPU 0"),
        (lambda xp: {"values": xp.ones(8)[::2]}, "values must be contiguous"),
        (lambda xp: {"largest": xp.zeros(1, np.int32)}, "largest must hold int64"),
        (lambda xp: {"n_rows": 4.0}, "n_rows must be a scalar int32"),
        (lambda xp: {"n_rows": np.int64(2**32 + 4)}, "out of bounds|too large"),
    ],
)
def test_the_launcher_refuses_what_cupy_would_pass_on(cupy, fault, message):
    arguments = {"values": cupy.ones(4), "n_rows": 4, "largest": cupy.zeros(1, np.int64)}
    internals.launch_find_largest(cupy, **arguments)
    assert_array_equal(arguments["largest"].get().view(np.float64), [1])
    with pytest.raises((TypeError, OverflowError), match=message):
        internals.launch_find_largest(cupy, **arguments | fault(cupy))


@pytest.mark.parametrize("read", [lambda array: array.get(), lambda array: bool(array[0] > 0)])
def test_a_host_read_inside_a_round_fails_a_fit(read):
    with (
        emulation(),
        internals.during_each_round(read),
        pytest.raises(RuntimeError, match="capture"),
    ):
        regressor(device="cuda").fit(*table())


def test_ci_fails_where_a_developer_would_skip(monkeypatch):
    monkeypatch.setenv("GPUBOOST_REQUIRE_CUDA_TESTS", "1")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as outcome:
        unavailable("There is no compiler.")
    assert outcome.type is pytest.fail.Exception
