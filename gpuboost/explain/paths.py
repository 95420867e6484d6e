"""SHAP values of trees of any shape, path by path.

If each column is known with chance `t`, a leaf's expected weight is a product with one factor for
each column on its path: `share * (1 - t) + follows * t`. A column's Shapley value is the integral
over `t` of that product's slope in its own factor, which Gauss-Legendre quadrature gives exactly.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.kernels.layout import MAX_PATH_PLAYERS, MIN_EXPONENT, Paths
from gpuboost.model.forest import Forest, members_of, offsets, stretches
from gpuboost.model.split_bins import ALL_GO_LEFT, Tests

MAX_STEPS = 50_000_000


class Steps(NamedTuple):
    """In order of path."""

    path: np.ndarray
    test: np.ndarray
    side: np.ndarray
    share: np.ndarray
    columns: np.ndarray  # (steps, 2): a pair's, or one twice


def build_paths(forest: Forest, tests: Tests, columns: np.ndarray) -> tuple[Paths, np.ndarray]:
    """Return the paths and the trees' expected value. `tests` and `columns` are by split."""
    forest, source = forest.spelled_out()
    steps = _climb(forest, tests.packed()[source], columns[source])
    weight = np.ones(len(forest.leaf_values))
    np.multiply.at(weight, steps.path, steps.share)
    steps, leaf = _separate_pairs(steps, len(weight))

    order = np.lexsort((steps.columns[:, 0], steps.path))
    path, column = steps.path[order], steps.columns[order, 0]
    starts = np.flatnonzero(np.diff(path, prepend=-1) | np.diff(column, prepend=-1))
    n_players = np.bincount(path[starts], minlength=len(leaf))
    if n_players.max() > MAX_PATH_PLAYERS:
        raise ValueError(
            f"A path tests {n_players.max()} different columns, and SHAP takes up to "
            f"{MAX_PATH_PLAYERS}. Train with a max_depth."
        )
    n_points = (n_players.max() + 1) // 2
    quadrature = np.zeros((n_points + 1, n_points, 2))
    for count in range(1, n_points + 1):
        points, weights = np.polynomial.legendre.leggauss(count)
        quadrature[count, :count] = np.column_stack([points + 1, weights]) / 2
    # No expected value passes this, and a SHAP value is a mean difference of two.
    reach = np.maximum.reduceat(np.abs(forest.leaf_values), forest.leaf_start[:-1]).sum(axis=0)
    paths = Paths(
        offsets(n_players),
        forest.leaf_values[leaf],
        column[starts].astype(np.int32),
        np.multiply.reduceat(steps.share[order], starts),
        np.append(starts, len(order)),
        np.column_stack([steps.test, steps.side])[order].astype(np.uint32),
        quadrature,
        np.ldexp(1.0, np.maximum(np.frexp(reach)[1], MIN_EXPONENT) - 61),
    )
    return paths, (weight[:, None] * forest.leaf_values).sum(axis=0)


def _climb(forest: Forest, tests: np.ndarray, columns: np.ndarray) -> Steps:
    """From every leaf up to its root at once."""
    (of_split, node), covers = forest.find_nodes(), forest.find_node_covers()
    tree, root = members_of(forest.n_splits + 1)[0], offsets(2 * forest.n_splits + 1)
    leaf, parts = np.arange(len(node)), []
    while (is_below := node > 0).any():
        leaf, node, tree = leaf[is_below], node[is_below], tree[is_below]
        split = forest.split_start[tree] + (node - 1) // 2
        own, total = covers[root[tree] + node], covers[root[tree] + of_split[split]]
        share = np.divide(own, total, out=np.full(len(own), 0.5), where=total > 0)
        parts.append((leaf, tests[split], (node - 1) % 2, share, columns[split]))
        node = of_split[split]
    joined = [np.concatenate(its) for its in zip(*parts, strict=True)]
    order = np.argsort(joined[0], kind="stable")
    return Steps(*(its[order] for its in joined))


def _separate_pairs(steps: Steps, n_paths: int) -> tuple[Steps, np.ndarray]:
    """A step on a pair is known only if both columns are. Split its path into three without it.

    Those are: the first column unknown; the first known and the second not; both known. A step
    with share 0 needs its column known, and one that no row follows needs it unknown. Also returns
    the leaf of each new path.
    """
    leaf = np.arange(n_paths)
    while len(paired := np.flatnonzero(steps.columns[:, 0] != steps.columns[:, 1])):
        paths, first = np.unique(steps.path[paired], return_index=True)
        chosen = paired[first]
        is_other = np.ones(len(steps.path), bool)
        is_other[chosen] = False
        others, pair = (Steps(*(its[which] for its in steps)) for which in (is_other, chosen))
        copied = stretches(np.searchsorted(others.path, np.arange(len(leaf) + 1)), paths)
        if len(steps.path) + 2 * len(copied) > MAX_STEPS:
            raise ValueError(
                "These trees have too many category pairs on one path for SHAP. Train with "
                "category_pairs=0, a smaller max_depth or grow_policy='oblivious'."
            )

        def forcing(
            number: np.ndarray, member: int, is_known: bool, share: np.ndarray, pair: Steps = pair
        ) -> Steps:
            test, side = np.full(len(number), ALL_GO_LEFT), np.full(len(number), int(not is_known))
            return Steps(
                number, test, side, share * (not is_known), pair.columns[:, [member, member]]
            )

        second, third = (len(leaf) + k * len(paths) + np.arange(len(paths)) for k in (0, 1))
        copies = Steps(*(its[copied] for its in others))
        place = np.searchsorted(paths, copies.path)
        parts = [
            others,
            forcing(paths, 0, False, pair.share),
            copies._replace(path=second[place]),
            forcing(second, 0, True, pair.share),
            forcing(second, 1, False, pair.share),
            copies._replace(path=third[place]),
            forcing(third, 0, True, pair.share)._replace(test=pair.test, side=pair.side),
            forcing(third, 1, True, pair.share),
        ]
        joined = [np.concatenate(its) for its in zip(*parts, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        steps, leaf = (
            Steps(*(its[order] for its in joined)),
            np.concatenate([leaf, leaf[paths], leaf[paths]]),
        )
    return steps, leaf
