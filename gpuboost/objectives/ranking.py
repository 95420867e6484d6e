"""Losses on the order of the rows within each query."""

from types import ModuleType

import numpy as np

from gpuboost.backend import Array, Backend
from gpuboost.data.rows import Rows
from gpuboost.kernels.layout import MAX_COUNTED_QUERY, Queries
from gpuboost.objectives.base import Differentiate, Objective, floored, halves, map_weighted

TOP_PLACES = 30
"""LambdaMART weighs a pair by its effect on NDCG at this depth."""
NEIGHBOURS = 64
"""The pairwise loss compares a row with this many on either side, in a random order of its query.
That is every pair of a query of up to 129 rows."""


def discounts(n_places: int) -> np.ndarray:
    """By place, and then 0 for all the later places."""
    return np.append(1 / np.log2(np.arange(n_places) + 2), 0.0)


def normalised_gains(backend: Backend, rows: Rows, n_places: int) -> Array:
    """Each row's 2^relevance - 1, over the DCG of its query's best order."""
    assert rows.queries is not None
    query_start, row_query = map(backend.to_host, rows.queries[:2])
    gains = np.exp2(backend.to_host(rows.target[0])) - 1
    place = np.minimum(np.arange(rows.n_rows) - query_start[row_query], n_places)
    order = backend.xp.empty(rows.n_rows, np.int32)
    backend.order_queries(rows.target[0], rows.queries, order)
    best = np.bincount(row_query, gains[backend.to_host(order)] * discounts(n_places)[place])
    return backend.xp.asarray(gains / np.where(best > 0, best, 1.0)[row_query])


def query_centres(backend: Backend, rows: Rows) -> Array | float:
    """The highest offset in each row's query. Only differences of score count, and without this a
    large offset would push every row's odds to the bound."""
    if rows.offset is None or rows.queries is None:
        return 0.0
    query_start, row_query = map(backend.to_host, rows.queries[:2])
    highest = np.maximum.reduceat(backend.to_host(rows.offset[0]), query_start[:-1])
    return backend.xp.asarray(highest[row_query])


def bounded_odds(xp: ModuleType, score: Array, centre: Array) -> tuple[Array]:
    return (xp.exp(xp.minimum(xp.maximum(score - centre, -600.0), 600.0)),)


class Pairwise(Objective):
    """The logistic loss of each pair of rows with different relevance (RankNet)."""

    default_metric = "ndcg@10"
    trusted_step = 1.0
    coupling = 2.0

    def starting_scores(self, backend: Backend, rows: Rows) -> np.ndarray:
        return np.zeros(1)  # every constant gives the same loss

    def bind(self, backend: Backend, rows: Rows) -> Differentiate:
        return _bind_pairs(backend, rows, None, rows.target[0], NEIGHBOURS)


class LambdaRank(Pairwise):
    """Each pair is weighted by how much NDCG would change if its rows swapped places."""

    def bind(self, backend: Backend, rows: Rows) -> Differentiate:
        order = backend.xp.empty(rows.n_rows, np.int32)
        return _bind_pairs(
            backend, rows, order, normalised_gains(backend, rows, TOP_PLACES), TOP_PLACES
        )

    def is_capturable(self, rows: Rows) -> bool:
        return rows.queries is not None and rows.queries.longest <= MAX_COUNTED_QUERY


def _bind_pairs(
    backend: Backend, rows: Rows, order: Array | None, gains: Array, reach: int
) -> Differentiate:
    queries: Queries | None = rows.queries
    assert queries is not None
    odds, by_place = backend.xp.empty(rows.n_rows), backend.xp.asarray(discounts(reach))
    centres = query_centres(backend, rows)

    def differentiate(scores: Array, derivatives: Array) -> None:
        if order is not None:
            backend.order_queries(scores[0], queries, order)
        backend.map_rows(bounded_odds, [scores[0], centres], [odds])
        backend.sum_pairs(queries, order, gains, odds, by_place, derivatives)
        map_weighted(backend, floored, rows.weight, [*halves(derivatives)], halves(derivatives))

    return differentiate
