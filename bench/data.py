"""The synthetic tables."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from bench.devices import Array, array_module, synchronize, to_host
from bench.records import Task
from bench.targets import EFFECTS_SEED, draw_binary, draw_classes, draw_target, signal_terms

TRAINING_SEED, HELD_OUT_SEED = 0, 1
ONE_HOT_VARIABLES = 20
CATEGORY_LEVELS = (3, 12, 40, 150, 600, 2_500)


class Table(NamedTuple):
    X: Array
    y: Array


def make_table(
    rows: int,
    features: int,
    seed: int,
    device: str,
    task: Task = Task.BINARY,
    classes: int = 2,
    missing_share: float = 0.0,
) -> Table:
    """Pairwise interactions in float32, with every fourth column of few distinct values.

    A seed gives the same table in every process, but NumPy's table is not CuPy's.
    """
    xp = array_module(device)
    # Temporaries left in CuPy's pool would be free memory for the libraries that use that pool.
    with xp.cuda.using_allocator(None) if device == "cuda" else nullcontext():
        rng = xp.random.default_rng(seed)
        X = rng.standard_normal((rows, features), dtype=xp.float32)
        X[:, ::4] = xp.rint(X[:, ::4])
        if task is Task.BINARY:
            y = draw_binary(xp, rng, sum(signal_terms(xp, X)))
        elif task is Task.MULTICLASS:
            y = draw_classes(xp, rng, X, classes)
        else:
            # CuPy's generator lacks some of the distributions.
            host_rng = np.random.default_rng(seed).spawn(1)[0]
            drawn = draw_target(host_rng, to_host(sum(signal_terms(xp, X))), task)
            y = xp.asarray(drawn.astype(np.float32))
        if missing_share:
            is_missing = rng.random(X.shape, dtype=xp.float32) < missing_share
            X = xp.where(is_missing, np.float32(np.nan), X)
        synchronize(device)
    return Table(X, y)


def make_one_hot(rows: int, features: int, seed: int) -> Table:
    """A CSR matrix of variables with equally likely levels, and binary labels.

    The levels' effects have heavy tails, so that trees of few leaves have something to find.
    """
    from scipy.sparse import csr_matrix

    variables = max(1, min(ONE_HOT_VARIABLES, features // 2))  # One level would be a constant.
    levels = features // variables
    rng = np.random.default_rng(seed)
    columns = rng.integers(levels, size=(rows, variables)) + levels * np.arange(variables)
    row_starts = variables * np.arange(rows + 1)
    X = csr_matrix(
        (np.ones(columns.size, np.float32), columns.ravel(), row_starts), shape=(rows, features)
    )
    effects = np.random.default_rng(EFFECTS_SEED).standard_t(2, features) / 2
    return Table(X, draw_binary(np, rng, np.clip(X @ effects, -30, 30)))


def make_categories(rows: int, features: int, seed: int) -> Table:
    """A pandas frame, half of it categories with an effect for each level, and binary labels."""
    import pandas as pd

    rng, effects = np.random.default_rng(seed), np.random.default_rng(EFFECTS_SEED)
    numbers = rng.standard_normal((features - features // 2, rows), dtype=np.float32)
    columns = {f"number{position}": values for position, values in enumerate(numbers)}
    signal = sum(signal_terms(np, numbers.T))
    for position in range(features // 2):
        levels = CATEGORY_LEVELS[position % len(CATEGORY_LEVELS)]
        codes, names = rng.integers(levels, size=rows), [f"level{code}" for code in range(levels)]
        columns[f"category{position}"] = pd.Categorical.from_codes(codes, names)
        signal += effects.standard_normal(levels)[codes]
    return Table(pd.DataFrame(columns), draw_binary(np, rng, signal))


def make_frame(rows: int, features: int, seed: int) -> Table:
    """A pandas frame of 10 text columns, then float64 ones, with random labels.

    The text has from 2 levels up to one for each row, and pandas' default type for text.
    """
    import pandas as pd

    rng = np.random.default_rng(seed)
    level_counts = [2, 5, 12, 30, 100, 300, 1_000, 10_000, max(1, rows // 10), rows][:features]
    columns = {}
    for position, n_levels in enumerate(level_counts):
        names = np.array([f"id-{bits:012x}" for bits in rng.integers(2**48, size=n_levels)], object)
        columns[f"text {position}"] = names[rng.permutation(rows) % n_levels]
    for position in range(len(level_counts), features):
        columns[f"number {position}"] = rng.standard_normal(rows)
    return Table(pd.DataFrame(columns), rng.integers(2, size=rows))
