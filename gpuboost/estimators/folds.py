"""The rows that each fold of a cross-validation trains on and holds out."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from gpuboost.backend import Backend, to_host
from gpuboost.data.targets import factorize_labels, read_values, read_vector
from gpuboost.estimators.dataset import Dataset
from gpuboost.estimators.reading import Given
from gpuboost.estimators.tasks import Task

Fold = tuple[np.ndarray, np.ndarray]


def choose_folds(
    backend: Backend, task: Task, given: Given, folds: Any, groups: Any, seed: int
) -> list[Fold]:
    """Ascending rows of positive weight.

    Also has the task read every target, so that all folds agree on the classes.
    """
    rows, y = _read_all(given)
    strata = task.strata(backend, task.read_target(backend, y[rows], "y"))
    if groups is not None:
        groups = to_host(read_vector(groups, "groups", given.n_rows))
    everything = np.arange(given.n_rows)
    if isinstance(folds, Integral):
        if groups is not None:
            groups = to_host(factorize_labels(backend, groups[rows], "groups")[1])
        folds = _shuffled_folds(int(folds), rows, strata, groups, seed)
    elif isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(folds, Iterable)):
        raise TypeError(
            "folds must be an integer, a scikit-learn splitter, or a list of (training rows, "
            f"held-out rows). Got {folds!r}."
        )
    elif hasattr(folds, "split"):
        # It gets the rows of weight 0 too, as it may go by position. scikit-learn takes fewer kinds
        # of label than we do, so it gets numbers in their place unless that would lose a label.
        is_whole = strata is not None and len(rows) == given.n_rows
        folds = folds.split(everything, strata if is_whole else y, groups)

    def mask_of(chosen: Any) -> np.ndarray:
        is_chosen = np.zeros(given.n_rows, bool)
        is_chosen[everything[chosen]] = True
        return is_chosen[rows]

    masks = [(mask_of(kept), mask_of(held)) for kept, held in folds]
    if not masks or not all(
        kept.any() and held.any() and not (kept & held).any() for kept, held in masks
    ):
        raise ValueError("Each fold needs training rows and held-out rows, with none in common.")
    return [(rows[kept], rows[held]) for kept, held in masks]


def _read_all(given: Given) -> tuple[np.ndarray, np.ndarray]:
    """The rows of positive weight, and a target for every row."""
    data, rows = given.data, np.arange(given.n_rows)
    if isinstance(data, Dataset):
        if data.rows is None:
            return rows, to_host(data.y)
        # It has dropped the other rows' targets, so each borrows a neighbour's.
        return data.rows, to_host(data.y).take(np.searchsorted(data.rows, rows), 0, mode="clip")
    if given.weight is not None:
        weight = to_host(read_vector(given.weight, "sample_weight", given.n_rows))
        if len(rows := np.flatnonzero(weight != 0)) == 0:
            raise ValueError("sample_weight is zero for every row. Some must be positive.")
    return rows, to_host(read_values(given.y, "y", given.n_rows))


def _shuffled_folds(
    n_folds: int, rows: np.ndarray, strata: np.ndarray | None, groups: np.ndarray | None, seed: int
) -> list[Fold]:
    n_items = len(rows) if groups is None else groups.max() + 1
    if not 2 <= n_folds <= n_items:
        raise ValueError(
            f"folds must be from 2 to {n_items}, the number of rows or groups. Got {n_folds}."
        )
    strata = strata if groups is None else None
    kind = KFold if strata is None else StratifiedKFold
    splits = kind(n_folds, shuffle=True, random_state=seed % 2**32).split(rows[:n_items], strata)
    item = np.arange(n_items) if groups is None else groups
    masks = (np.isin(item, held) for _, held in splits)
    return [(rows[~is_held], rows[is_held]) for is_held in masks]
