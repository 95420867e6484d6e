"""Targets that suit each task, drawn around one signal of pairwise interactions."""

from collections.abc import Iterator
from types import ModuleType

import numpy as np

from bench.devices import Array
from bench.records import Task

INFORMATIVE_FEATURES = 28
SIGNAL_TERMS = 20
EFFECTS_SEED = 2  # Apart from the tables' seeds: training and held-out rows share their effects.
QUERY_ROWS = 100
RELEVANCE_EDGES = (0.0, 3.0, 5.5, 8.0)  # Half of the rows are irrelevant, and few are perfect.


def signal_terms(xp: ModuleType, X: Array) -> Iterator[Array]:
    informative = min(X.shape[1], INFORMATIVE_FEATURES)
    for term in range(SIGNAL_TERMS):
        first, second = X[:, term % informative], X[:, (5 * term + 3) % informative]
        yield xp.sin(first + term) * second + 0.3 * first / (1 + term % 3)


def draw_binary(xp: ModuleType, rng: np.random.Generator, signal: Array) -> Array:
    probability = 1 / (1 + xp.exp(-signal / 2))
    return (rng.random(len(signal), dtype=xp.float32) < probability).astype(xp.float32)


def draw_classes(xp: ModuleType, rng: np.random.Generator, X: Array, classes: int) -> Array:
    """Samples a softmax by the Gumbel trick, which needs one class's scores at a time."""
    terms = xp.stack(list(signal_terms(xp, X)))
    effects = np.random.default_rng(EFFECTS_SEED).normal(0, 0.6, (classes, SIGNAL_TERMS, 1))
    y, best = xp.zeros(len(X), xp.float32), xp.full(len(X), -np.inf, xp.float32)
    for label, effect in enumerate(xp.asarray(effects.astype(np.float32))):
        uniform = xp.maximum(rng.random(len(X), dtype=xp.float32), np.float32(1e-30))
        score = (effect * terms).sum(axis=0) - xp.log(-xp.log(uniform))
        y = xp.where(score > best, np.float32(label), y)
        best = xp.maximum(best, score)
    # A model has no output for a class it never saw.
    y[:classes] = xp.arange(min(classes, len(y)), dtype=xp.float32)
    return y


def draw_target(rng: np.random.Generator, signal: np.ndarray, task: Task) -> np.ndarray:
    """For every task but the two of classes."""
    rows = len(signal)
    mean = np.exp(signal / 6)
    match task:
        case Task.SQUARED_ERROR:
            return signal / 2 + rng.standard_normal(rows)
        case Task.ABSOLUTE_ERROR | Task.HUBER:
            return signal / 2 + rng.standard_t(3, rows)
        case Task.QUANTILE:
            return signal / 2 + np.sqrt(mean) * rng.standard_normal(rows)
        case Task.POISSON:
            return rng.poisson(mean)
        case Task.GAMMA:
            return rng.gamma(2, mean / 2)
        case Task.TWEEDIE:
            # A Poisson number of exponential claims has variance power 1.5.
            return rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean))
        case Task.RANKING:
            return np.digitize(signal + 2 * rng.standard_normal(rows), RELEVANCE_EDGES)
    raise ValueError(f"No target for {task}")


def query_ids(xp: ModuleType, rows: int) -> Array:
    return xp.arange(rows, dtype=xp.int32) // QUERY_ROWS
