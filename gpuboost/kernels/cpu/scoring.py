"""The gain of every candidate split.

Each float32 operation has a twin in cuda/gains.cuh, in the same order. The formulas are explained
there.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.kernels.cpu.compiler import index, inlined
from gpuboost.kernels.cpu.forking import part, shared
from gpuboost.kernels.cpu.keys import Judge, best_key_in
from gpuboost.kernels.cpu.routing import Partition
from gpuboost.kernels.layout import (
    ALPHA,
    BINS,
    GAIN_WEIGHT,
    GAMMA,
    LAMBDA,
    MAX_STEP,
    ROUNDING_CHARGE,
    Array,
    Candidates,
    Search,
)

ZERO, TWO = np.float32(0), np.float32(2)
LEFT_PASSES, RIGHT_PASSES, IS_VETOED = 1, 2, 4
Rule = tuple[np.float32, np.float32, np.float32, np.float32]
"""Lambda, alpha, and the least and the greatest value."""


class ColumnLayout(NamedTuple):
    """Where the tree's columns are, by their place among them."""

    first_cell: Array  # in a histogram
    first_candidate: Array  # in a flat list of all their candidates
    is_plain: Array  # candidate k is bins 0 to k + 1
    runs: Array  # columns are scored in runs, so that those with few bins still fill a vector loop


class Scratch(NamedTuple):
    """Each array has a row for each thread."""

    before: Array
    left: Array
    gains: Array
    verdicts: Array
    keys: Array


@inlined
def clip(value: np.float32, lower: np.float32, upper: np.float32) -> np.float32:
    value = value if value > lower else lower
    return value if value < upper else upper


@inlined
def best_value(gradient: np.float32, curvature: np.float32, rule: Rule) -> np.float32:
    _, alpha, lower, upper = rule
    return clip(-(gradient - clip(gradient, -alpha, alpha)) / curvature, lower, upper)


@inlined
def move_child(
    gradient_sum: int, hessian_sum: int, parent_value: np.float32, rule: Rule
) -> tuple[np.float32, np.float32]:
    gradient, curvature = np.float32(gradient_sum), np.float32(hessian_sum) + rule[0]
    value = best_value(gradient, curvature, rule)
    quadratic = (parent_value - value) * (TWO * gradient + curvature * (value + parent_value))
    return value, quadratic + TWO * rule[1] * (abs(parent_value) - abs(value))


@inlined
def add_gains(
    left: Array,
    gradient: int,
    hessian: int,
    rule: Rule,
    weight: np.float32,
    floor: int,
    signs: Array | None,
    offset: int,
    gains: Array,
    verdicts: Array,
) -> None:
    """Add one output's part of the gain of candidates whose left sums are `left` (2,
    candidates)."""
    reg_lambda, alpha, _, _ = rule
    curvature = np.float32(hessian) + reg_lambda
    value = best_value(np.float32(gradient), curvature, rule)
    charge = reg_lambda + np.float32(ROUNDING_CHARGE) * curvature
    cost = charge * value * value + TWO * alpha * abs(value)
    left_gradients, left_hessians = left[0], left[1]
    for at in range(index(len(gains))):
        left_gradient, left_hessian = left_gradients[at], left_hessians[at]
        right_gradient, right_hessian = gradient - left_gradient, hessian - left_hessian
        left_value, left_saving = move_child(left_gradient, left_hessian, value, rule)
        right_value, right_saving = move_child(right_gradient, right_hessian, value, rule)
        gains[at] += weight * (left_saving + right_saving - cost)
        verdict = LEFT_PASSES * (left_hessian >= floor) | RIGHT_PASSES * (right_hessian >= floor)
        if signs is not None:
            sign = np.float32(signs[index(offset) + at])
            verdict |= IS_VETOED * (sign * (right_value - left_value) < ZERO)
        verdicts[at] |= verdict


@inlined
def sum_left(
    cells: Array,
    low: Array,
    span: Array,
    count: int,
    is_plain: bool,
    before: Array,
    left: Array,
    at: int,
) -> tuple[int, int]:
    """Write the left sums of one column's candidates to `left` from `at`. Return the totals."""
    left_gradients, left_hessians = left[0, at:], left[1, at:]
    gradient, hessian = 0, 0
    if is_plain:  # the running sums are the answer
        gradient, hessian = cells[0, 0], cells[0, 1]
        for cell in range(index(1), index(len(cells))):
            gradient += cells[cell, 0]
            hessian += cells[cell, 1]
            left_gradients[cell - index(1)], left_hessians[cell - index(1)] = gradient, hessian
        return gradient, hessian
    for cell in range(index(len(cells))):
        before[cell, 0], before[cell, 1] = gradient, hessian
        gradient += cells[cell, 0]
        hessian += cells[cell, 1]
    before[len(cells), 0], before[len(cells), 1] = gradient, hessian
    for candidate in range(index(count)):
        first = index(low[candidate])
        end = first + index(span[candidate]) + index(1)
        left_gradient, left_hessian = -before[first, 0], -before[first, 1]
        if end > BINS:
            end -= index(BINS)
            left_gradient += gradient
            left_hessian += hessian
        left_gradients[candidate] = left_gradient + before[end, 0]
        left_hessians[candidate] = left_hessian + before[end, 1]
    return gradient, hessian


@shared
def score_splits(
    share: int,
    n_shares: int,
    first_split: int,
    n_children: int,
    is_root: bool,
    is_first: bool,
    is_last: bool,
    split_parent: Array,
    partition: Partition,
    search: Search,
    histograms: Array,
    candidates: Candidates,
    layout: ColumnLayout,
    signs: Array | None,
    judge: Judge,
    level_gains: Array | None,
    scratch: Scratch,
) -> None:
    """Score a share of the columns, and raise that share's keys.

    An oblivious tree adds each child's gains to `level_gains`, and judges them after the last
    batch.
    """
    first_cell, first_candidate, is_plain, runs = layout
    first_run, end_run = part(len(runs) - 1, share, n_shares)
    left, keys = scratch.left[share], scratch.keys[share]
    if level_gains is not None and is_first:
        for at in range(first_candidate[runs[first_run]], first_candidate[runs[end_run]]):
            level_gains[index(at)] = 0
    for child in range(n_children):
        leaf, sibling = 0, 0
        if not is_root:
            split = first_split + child // 2
            leaf, sibling = split_parent[split], split + 1
            if child % 2:
                leaf, sibling = sibling, leaf
        if partition.leaf_rows[leaf] < 2:  # it can never split, and its histogram was not cleared
            continue
        subtracts = partition.segment[leaf] < 0 and partition.leaf_rows[sibling] > 0
        for run in range(first_run, end_run):
            first, end = runs[run], runs[run + 1]
            offset = first_candidate[first]
            count = index(first_candidate[end] - offset)
            gains, verdicts = scratch.gains[share, :count], scratch.verdicts[share]
            for at in range(count):
                gains[at], verdicts[at] = 0, 0
            for plane in range(histograms.shape[1]):
                own = histograms[partition.slot[leaf], plane]
                if subtracts:
                    built = histograms[partition.slot[sibling], plane]
                    for cell in range(index(first_cell[first]), index(first_cell[end])):
                        own[cell, 0] -= built[cell, 0]
                        own[cell, 1] -= built[cell, 1]
                gradient, hessian = 0, 0
                for place in range(first, end):
                    column = judge.tree_columns[place]
                    gradient, hessian = sum_left(
                        own[first_cell[place] : first_cell[place + 1]],
                        candidates.candidate_low[column],
                        candidates.candidate_span[column],
                        candidates.n_candidates[column],
                        is_plain[place],
                        scratch.before[share],
                        left,
                        first_candidate[place] - offset,
                    )
                rules, floor = search.rules[plane], search.floors[plane]
                if plane == len(search.steps):  # the row count
                    for at in range(count):
                        is_light = (left[1, at] < floor) | (hessian - left[1, at] < floor)
                        verdicts[at] |= IS_VETOED * is_light
                    continue
                lower, upper = -rules[MAX_STEP], rules[MAX_STEP]
                if signs is not None and not is_root:
                    lower, upper = search.bounds[plane, leaf, 0], search.bounds[plane, leaf, 1]
                rule, weight = (rules[LAMBDA], rules[ALPHA], lower, upper), rules[GAIN_WEIGHT]
                add_gains(
                    left, gradient, hessian, rule, weight, floor, signs, offset, gains, verdicts
                )
            gamma = search.rules[0, GAMMA]
            for at in range(count):
                gains[at] = (
                    gains[at] - gamma if verdicts[at] == LEFT_PASSES | RIGHT_PASSES else ZERO
                )
            if level_gains is None:
                keys[leaf] = best_key_in(
                    judge, gains, first_candidate, first, end, leaf, keys[leaf]
                )
            else:
                for at in range(count):
                    level_gains[index(offset) + at] += gains[at]
    if level_gains is not None and is_last:
        first, end = runs[first_run], runs[end_run]
        totals = level_gains[first_candidate[first] :]
        keys[0] = best_key_in(judge, totals, first_candidate, first, end, np.int64(0), keys[0])
