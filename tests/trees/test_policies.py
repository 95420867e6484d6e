"""Depth-wise trees are exact greedy, and leaf-wise trees are exactly best-first."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests import internals, oracle
from tests.engine import assert_same_model, classifier, depths, regressor, uneven_weights
from tests.internals import ensemble_of
from tests.test_oracle import ALL_PENALTIES, PENALTIES
from tests.trees.common import assert_matches_exact_greedy, coarse_table, each_policy, leafwise

node_policies = each_policy("depthwise", "leafwise")


def leaf_counts(model):
    return [len(tree.values) for tree in ensemble_of(model).trees]


def every_corner(n_columns):
    return np.array(list(itertools.product([-1.0, 1.0], repeat=n_columns)))


@node_policies
@pytest.mark.parametrize("penalties", PENALTIES, ids=str)
def test_each_penalty(policy, penalties):
    X, y = coarse_table()
    model = regressor(**policy, **penalties).fit(X, y)
    assert min(leaf_counts(model)) > 4
    assert_matches_exact_greedy(model, X, y)


@node_policies
@pytest.mark.parametrize("make", [regressor, classifier])
def test_weights_and_all_penalties(device, policy, make):
    (X, y), weight = coarse_table(), uneven_weights(200)
    y = y > 0 if make is classifier else y
    model = make(**policy, **ALL_PENALTIES, device=device).fit(X, y, weight)
    assert min(leaf_counts(model)) > 4
    assert_matches_exact_greedy(model, X, y, weight)


@pytest.mark.parametrize("max_leaves", [2, 3, 5, 64, 65, 128, 129, 257, 700])
def test_any_number_of_leaves(max_leaves):
    X, y = coarse_table(1500)
    model = regressor(**leafwise(max_leaves), n_estimators=1, reg_lambda=0).fit(X, y)
    assert leaf_counts(model) == [max_leaves]
    assert_matches_exact_greedy(model, X, y)


def test_a_depthwise_tree_of_depth_16():
    X, y = coarse_table(1000)
    model = regressor(grow_policy="depthwise", max_depth=16, n_estimators=1, reg_lambda=0).fit(X, y)
    assert depths(model) == [16]
    assert_matches_exact_greedy(model, X, y)


@pytest.mark.parametrize(("max_leaves", "max_depth"), [(12, 4), (30, 3), (5, 1)])
def test_a_depth_cap_on_leafwise_trees(device, max_leaves, max_depth):
    X, y = coarse_table()
    model = regressor(**leafwise(max_leaves, max_depth), n_estimators=2, device=device).fit(X, y)
    assert depths(model) == [max_depth] * 2
    assert_matches_exact_greedy(model, X, y)


def test_leafwise_trees_have_no_depth_cap_of_their_own(device):
    X, y = np.eye(24), np.random.default_rng(0).normal(size=24)
    model = regressor(**leafwise(20), n_estimators=1, reg_lambda=0, device=device).fit(X, y)
    assert depths(model) == [19]
    assert_matches_exact_greedy(model, X, y)


@pytest.mark.parametrize("max_leaves", [3, 6, 7, 11, 21])
def test_of_equal_gains_the_oldest_leaf_and_the_first_column_win(device, max_leaves):
    # Every number here is exact in float32, and so is every tie.
    X = every_corner(5)
    y = X @ [2, 2, 1, 1, 1] + X[:, 0] * X[:, 4]
    model = regressor(**leafwise(max_leaves), n_estimators=1, reg_lambda=0, device=device).fit(X, y)
    rules = oracle.Rules.of(model.get_params())
    (expected,) = oracle.boost_nodes(X, y, None, oracle.SQUARED_ERROR, rules, 1).trees
    (tree,) = ensemble_of(model).trees
    assert tree.parents == expected.parents
    assert tree.paths() == expected.paths()
    assert tree.gains.tolist() == expected.gains.tolist()


@pytest.mark.parametrize("max_leaves", [9, 10, 12, 15])
def test_a_weak_split_hides_strong_ones_until_its_turn(device, max_leaves):
    # The right half takes eight leaves before the left half's first split is the best.
    X = every_corner(6)
    exclusive_or = 0.2 * X[:, 1] + 9 * X[:, 1] * X[:, 2]
    y = np.where(X[:, 0] < 0, exclusive_or, X[:, 3:] @ [2, 1, 0.5]) + 5 * X[:, 0]
    y += np.random.default_rng(0).normal(0, 0.01, len(X))
    model = regressor(**leafwise(max_leaves), n_estimators=1, reg_lambda=0, device=device)
    assert_matches_exact_greedy(model.fit(X, y), X, y)
    gains = ensemble_of(model).trees[0].gains
    assert (gains[1:] > 100 * gains[:-1]).any() == (max_leaves > 10)


@node_policies
def test_a_root_that_gains_nothing_stays_a_leaf(device, policy):
    X = every_corner(3)
    model = regressor(**policy, reg_lambda=0, device=device).fit(X, X[:, 0] * X[:, 1])
    assert leaf_counts(model) == [1, 1, 1]
    assert not model.predict(X).any()


@node_policies
def test_a_root_that_gains_little_opens_an_exclusive_or(device, policy):
    X = every_corner(3)
    y = X[:, 0] * X[:, 1] + X[:, 0] / 64
    model = regressor(**policy, n_estimators=1, learning_rate=1, reg_lambda=0, device=device)
    assert_allclose(model.fit(X, y).predict(X), y)


def test_splits_are_made_in_batches_and_some_are_pruned():
    with internals.growers() as growers:
        regressor(**leafwise(100), n_estimators=1).fit(*coarse_table(1500))
    assert internals.pruned_splits(growers[0]) > 0


@node_policies
@pytest.mark.parametrize("n_histograms", [0, 5, 16, 21])
def test_the_model_does_not_depend_on_the_histogram_budget(device, policy, n_histograms):
    X, y = coarse_table(400)
    deeper = {"max_depth": 6} if policy["max_depth"] else {}
    model = regressor(**policy | deeper, n_estimators=2, min_child_samples=2, device=device)
    with internals.growers() as growers:
        regressor(n_estimators=1, max_depth=1, min_child_samples=2, device=device).fit(X, y)
        two_histograms = internals.histogram_bytes(growers[0])
        budget = int(two_histograms * (n_histograms + 0.9) / 2)
        with internals.histogram_budget(budget):
            model.fit(X, y)
    # However small the budget, a GPU holds the root's histogram beside both of its children's.
    least = two_histograms if device == "cpu" else 1.5 * two_histograms
    assert internals.histogram_bytes(growers[1]) <= max(budget, least)
    assert_same_model(model, regressor(**model.get_params() | {"device": "cpu"}).fit(X, y))


@pytest.mark.parametrize("n_bytes", [1, 60_000, 600_000])
def test_hundreds_of_leaves_within_a_small_budget(n_bytes):
    X, y = coarse_table(1500)
    with internals.histogram_budget(n_bytes):
        model = regressor(**leafwise(300), n_estimators=1, reg_lambda=0).fit(X, y)
    assert_matches_exact_greedy(model, X, y)


@node_policies
def test_any_number_of_threads(policy):
    X, y = coarse_table(60_000)
    options = {"subsample": 0.6, "sampling": "mvs", "monotone_constraints": [1, 0, 0, 0]}
    assert_same_model(*(regressor(**policy, **options, n_jobs=n).fit(X, y) for n in (1, 3)))
