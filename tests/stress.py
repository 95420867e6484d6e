"""Small fits that between them reach the kernels' rare paths.

These losses need no `exp`, so both devices start each round from the same gradients.
"""

import contextlib

import numpy as np
import scipy.sparse

from tests.engine import regressor, table, uneven_weights
from tests.internals import histogram_budget, polling_every_fit
from tests.trees.common import exclusive_table, leafwise, sparse


def _sums_that_wrap():
    # A typical gradient is 2^21 steps, so a thousand rows in one bin pass 2^31, up or down.
    X, noise = table(12_000, 2)
    X = (X > 0).astype(np.float32)
    return X, 10 * X[:, 0] + X[:, 1] + 0.1 * noise, None


def _wide_sums_that_wrap():
    X, y, _ = _sums_that_wrap()
    return np.hstack([np.random.default_rng(0).integers(2, size=(len(X), 17)), X]), y, None


def _outliers_that_wrap():
    # The largest are 2^29 steps or more. Rows 32 apart share a cell in the sums by leaf too.
    X, y = table(8000, 2)
    weight = np.ones(8000)
    for first, sign in enumerate([1, -1]):
        rows = slice(first, 256, 32)
        X[rows], y[rows], weight[rows] = 9 * sign, 1e3 * sign, 1e4
    return X, y, weight


def _coin_flips(n_rows=3000):
    # Every split halves every node, so even the last levels have rows to get wrong.
    random = np.random.default_rng(0)
    return random.integers(0, 2, (n_rows, 14)), random.normal(size=n_rows), None


def _weighted(n_rows, n_columns, dtype=np.float64):
    X, y = table(n_rows, n_columns)
    return X.astype(dtype), y, uneven_weights(n_rows)


def _bundled():
    X, y = exclusive_table(333)
    return sparse(X), y, None


def _nine_outputs():
    X, y = table(333, 5)
    return X, np.sin(np.outer(y, np.arange(1, 10) / 9)), None


PENALTIES = {"reg_alpha": 0.3, "gamma": 0.1, "min_child_samples": 7, "max_delta_step": 1.0}
DEEP = {"n_estimators": 1, "reg_lambda": 0}
DEPTHWISE = {"grow_policy": "depthwise", "n_estimators": 2}
CONSTRAINTS = {
    "n_estimators": 2,
    "monotone_constraints": [1, -1, 0, 1, 0],
    "interaction_constraints": [[4]] * 64 + [[0, 1, 2], [1, 3, 4]],
}
BY_CHANCE = {
    "colsample_bytree": 0.6,
    "colsample_bylevel": 0.7,
    "random_strength": 1,
    "extra_trees": True,
    "subsample": 0.5,
}
CASES = {
    "several blocks of rows": (lambda: _weighted(4500, 3), {"max_depth": 4}),
    "several groups of columns": (lambda: _weighted(301, 67, np.float32), {}),
    "penalties": (lambda: _weighted(333, 5), PENALTIES | {"max_depth": 5}),
    "sums that wrap": (_sums_that_wrap, {"n_estimators": 2, "max_depth": 2}),
    "sums that wrap, in upper columns": (_wide_sums_that_wrap, {"n_estimators": 1, "max_depth": 2}),
    "outliers that wrap": (_outliers_that_wrap, {"n_estimators": 1, "max_depth": 2}),
    "the last 8-bit leaf": (lambda: _weighted(700, 8), DEEP | {"max_depth": 8}),
    "16-bit leaves": (lambda: _weighted(700, 8), DEEP | {"max_depth": 9}),
    "more leaves than shared counters": (_coin_flips, DEEP | {"max_depth": 13}),
    "no room to subtract": (lambda: _weighted(333, 5), {"max_depth": 5}),
    "depth-wise, more splits than shared tests": (
        lambda: _coin_flips(6000),
        DEPTHWISE | DEEP | {"max_depth": 12},
    ),
    "depth-wise, no room to subtract": (lambda: _weighted(333, 5), DEPTHWISE | {"max_depth": 5}),
    "leaf-wise, several blocks of rows": (lambda: _weighted(4500, 3), leafwise(9) | PENALTIES),
    "leaf-wise, a long queue": (lambda: _weighted(900, 3), leafwise(300) | DEEP),
    "leaf-wise, no room to subtract": (lambda: _weighted(333, 5), leafwise(9)),
    "oblivious, constrained": (lambda: _weighted(333, 5), CONSTRAINTS | {"max_depth": 5}),
    "leaf-wise, constrained quantiles": (
        lambda: _weighted(333, 5),
        leafwise(12) | CONSTRAINTS | {"objective": "quantile", "quantile": [0.2, 0.6]},
    ),
    "oblivious, by chance": (lambda: _weighted(301, 67), BY_CHANCE | {"sampling": "uniform"}),
    "depth-wise, by chance": (
        lambda: _weighted(4500, 7),
        DEPTHWISE | BY_CHANCE | {"sampling": "goss", "colsample_bynode": 0.5},
    ),
    "a sampled sketch": (_nine_outputs, DEPTHWISE | {"sampling": "mvs", "subsample": 0.5}),
    "bundles that clash in evaluation": (_bundled, DEPTHWISE | {"leaf_steps": 2}),
}


def fit_case(name, device):
    make_data, parameters = CASES[name]
    X, y, weight = make_data()
    rows = X[:77] + X[77:154] if scipy.sparse.issparse(X) else X[:77]
    with contextlib.ExitStack() as stack:
        if name.endswith("no room to subtract"):
            stack.enter_context(histogram_budget(1))
        if len(y) > 500:
            stack.enter_context(polling_every_fit())
        return regressor(**parameters, device=device).fit(X, y, weight, eval_set=[(rows, y[:77])])
