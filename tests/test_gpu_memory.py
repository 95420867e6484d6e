"""How much of the GPU a fit takes, and that it gives all of it back."""

import gc

import numpy as np
import pytest

from tests.conftest import emulation
from tests.emulation import usage
from tests.engine import assert_same_model, classifier, regressor, table, uneven_weights
from tests.internals import chunks_of, during_each_round, histogram_budget, sample_of


@pytest.fixture(autouse=True)
def without_garbage_collection():
    """Memory that waits for the cycle collector has not been handed back."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("on_device", [False, True], ids=["host input", "device input"])
@pytest.mark.parametrize("make", [regressor, classifier])
def test_a_row_costs_two_bytes_a_padded_cell_and_64_more(make, on_device):
    def peak(n_rows):
        X, y = table(n_rows, 32)
        data = [X.astype(np.float32), np.float32(y > 0), np.float32(uneven_weights(n_rows))]
        with emulation() as cupy, chunks_of(1 << 16), sample_of(1000):
            data = [cupy.asarray(array) for array in data] if on_device else data
            before = usage().held_bytes
            make(n_estimators=2, max_depth=1, device="cuda").fit(*data)
            return usage().peak_held_bytes - before

    assert (peak(12_288) - peak(4096)) / 8192 <= 2 * 32 + 64


def test_a_deep_trees_working_space_stays_within_the_budget():
    X, y = table(300, 32)
    budget = 8 << 20

    def peak(max_depth):
        with emulation(), histogram_budget(budget):
            regressor(n_estimators=1, max_depth=max_depth, device="cuda").fit(X, y)
            return usage().peak_held_bytes

    assert budget / 2 < peak(8) - peak(1) <= budget


def test_a_deep_tree_makes_do_with_the_memory_that_is_free():
    X, y = table()
    parameters = {"n_estimators": 1, "max_depth": 8}
    with emulation(memory_bytes=64 << 20) as cupy:
        someone_elses = cupy.empty(60 << 20, np.uint8)
        model = regressor(**parameters, device="cuda").fit(X, y)
        del someone_elses
    assert_same_model(model, regressor(**parameters).fit(X, y))


@pytest.mark.parametrize("memory_bytes", [1 << 30, 16 << 30], ids=["small card", "large card"])
@pytest.mark.parametrize("make", [regressor, classifier])
def test_all_memory_is_handed_back(make, memory_bytes):
    X, y = table()
    with emulation(memory_bytes=memory_bytes):
        model = make(early_stopping_rounds=5, device="cuda").fit(X, y > 0, uneven_weights(200))
        assert usage().peak_held_bytes > 0
        assert (usage().held_bytes, model.device_) == (0, "cuda:0")


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("in_capture", [False, True])
def test_all_memory_is_handed_back_after_an_error(error, in_capture):
    def fail(array):
        if cupy.cuda.get_current_stream().is_capturing() == in_capture:
            raise error

    X, y = table()
    with emulation() as cupy:
        with during_each_round(fail), pytest.raises(error):
            regressor(device="cuda").fit(X, y)
        assert usage().held_bytes == 0
        assert cupy.cuda.get_current_stream().ptr == 0
        assert_same_model(regressor(device="cuda").fit(X, y), regressor().fit(X, y))


def test_data_that_cannot_fit_is_refused_before_it_is_uploaded():
    X, y = np.zeros((4000, 500), np.float32), np.zeros(4000)
    with emulation(memory_bytes=4 << 20):
        with pytest.raises(MemoryError, match=r"needs [\d.]+ MB.* MB free.*device='cpu'"):
            regressor(device="cuda").fit(X, y)
        assert usage().bytes_to_device <= y.nbytes
        assert usage().held_bytes == 0


def test_running_out_of_memory_later_names_the_cure():
    X, y = table()
    with emulation() as cupy:
        too_much = during_each_round(lambda array: cupy.empty(2**30 + 1, np.uint8))
        with too_much, pytest.raises(MemoryError, match="device='cpu'"):
            regressor(device="cuda").fit(X, y)
        assert usage().held_bytes == 0


def test_memory_that_cupy_has_only_cached_is_reclaimed():
    X, y = table()
    with emulation(memory_bytes=4 << 20) as cupy:
        cupy.empty(4 << 20, np.uint8)
        assert_same_model(regressor(device="cuda").fit(X, y), regressor().fit(X, y))
