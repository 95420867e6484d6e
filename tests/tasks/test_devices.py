"""Every task gives one model on the CPU and on CUDA, and compiles for a real GPU."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpuboost import GPUBoostClassifier
from tests.conftest import emulation
from tests.emulation import usage
from tests.engine import uneven_weights
from tests.internals import metric_names, model_arrays
from tests.nvrtc import assert_fuses_in_float64, require_nvrtc
from tests.tasks.common import LOSSES, POLICIES, queries, ranker

TASKS = [*LOSSES, "lambdarank", "pairwise"]
DISTINCT_KERNELS = ["huber", "quantiles", "poisson", "sketched", "lambdarank"]
CASES = {*zip(TASKS, itertools.cycle(POLICIES)), *itertools.product(DISTINCT_KERNELS, POLICIES)}


def fit(name, is_weighted=True, **parameters):
    """With every metric, and an offset beside the weights."""
    weight = uneven_weights(50) if is_weighted else None
    offset = np.linspace(-0.5, 0.5, 50) if is_weighted else None
    parameters = {"leaf_steps": 2, "max_depth": 2} | parameters
    if name in LOSSES:
        model, (X, y), groups = LOSSES[name].estimator(**parameters), LOSSES[name].table(50), {}
        if is_weighted and isinstance(model, GPUBoostClassifier) and y.ndim == 1 and y.max() > 1:
            # An offset that all classes share would leave chances tied but for their last bits.
            offset = np.random.default_rng(0).uniform(-0.5, 0.5, (50, y.max() + 1))
    else:
        model, (X, y, qid) = ranker(objective=name, **parameters), queries([1, 9, 40])
        groups = {"qid": qid, "eval_qid": [qid]}
    model.set_params(eval_metric=[its.replace("@k", "@5") for its in metric_names(model)])
    return model.fit(X, y, weight, offset=offset, eval_set=[(X, y, weight, offset)], **groups)


def assert_alike(model, expected):
    """A GPU's `exp` may differ from the CPU's in the last bit."""
    for field, array in model_arrays(model).items():
        assert_allclose(array, model_arrays(expected)[field], rtol=1e-6, atol=1e-9, err_msg=field)
    for metric, curve in expected.evals_result_["validation_0"].items():
        assert_allclose(model.evals_result_["validation_0"][metric], curve, rtol=1e-6)


@pytest.mark.parametrize(("name", "policy"), sorted(CASES))
def test_cuda_gives_the_cpus_model_and_metrics(cupy, name, policy):
    assert_alike(fit(name, grow_policy=policy, device="cuda"), fit(name, grow_policy=policy))


@pytest.mark.parametrize("name", ["huber", "sketched", "lambdarank", "pairwise"])
def test_the_order_of_threads_does_not_matter(name):
    with emulation(backwards=True):
        assert_alike(fit(name, device="cuda", n_estimators=2), fit(name, n_estimators=2))


def test_real_cupy_compiles_every_loss_and_metric():
    require_nvrtc()
    names = ["squared_error", "huber", "quantile", "poisson", "gamma", "tweedie", "binary"]
    with emulation():
        for name in [*names, "multiclass", "lambdarank"]:
            for is_weighted in (False, True):
                fit(name, is_weighted, device="cuda", n_estimators=1, max_depth=1)
        fit("pairwise", device="cuda", n_estimators=1, max_depth=1)
        calls = usage().fused_calls
    assert len(calls) >= 35
    for call in calls:
        assert_fuses_in_float64(call)
