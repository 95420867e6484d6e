"""What must hold of a model from a file before any kernel may trust it."""

from typing import Any

import numpy as np

from gpuboost.data.columns import Kind
from gpuboost.data.features import Features
from gpuboost.data.frames import MAX_COLUMNS
from gpuboost.data.schema import FIRST_LEVEL
from gpuboost.model.forest import (
    EVERY_LEAF,
    LEAF_FIELDS,
    MAX_DEPTH,
    MAX_LEAVES,
    MAX_OUTPUTS,
    SPLIT_FIELDS,
    Forest,
    members_of,
)
from gpuboost.model.model import Model
from gpuboost.objectives.links import LINKS

MAX_SPLIT_CODE = 120
"""The edges around every code that is split on must fit one column of prediction bins."""


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def check_model(model: Model) -> None:
    _check_features(model.features)
    _check_forest(model.forest, model.features)
    n_outputs, link = len(model.forest.base_scores), model.link
    require(n_outputs <= MAX_OUTPUTS, "it has too many outputs")
    ranks = range(n_outputs if link.name == "ordered" else 0)
    is_permutation = _is_list_of([*link.ranks], int) and sorted(link.ranks) == [*ranks]
    require(link.name in LINKS and is_permutation, "its link is unknown")


def _is_list_of(values: Any, types: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, types) for value in values)


def _check_features(features: Features) -> None:
    schema = features.schema
    require(1 <= schema.n_columns <= MAX_COLUMNS, "the number of columns is out of range")
    if schema.names is not None or schema.has_text_names:
        is_named = _is_list_of(schema.names, str) and len(schema.names or ()) == schema.n_columns
        require(is_named, "the names do not match the columns")
    categories = {k for k, kind in enumerate(schema.kinds) if kind is Kind.CATEGORY}
    require(set(schema.levels) == categories, "the levels do not match the category columns")
    for levels in schema.levels.values():
        require(_is_list_of(levels, str | int | float), "a level is neither text nor a number")
    for encoding in features.encodings:
        is_known = all(
            isinstance(column, int) and column in categories for column in encoding.columns
        )
        require(
            is_known and len(encoding.columns) in (1, 2), "an encoding is not of category columns"
        )
        n_keys = len(encoding.table) - 1 if len(encoding.columns) > 1 else 0
        require(len(encoding.keys) == n_keys, "an encoding's keys are cut short")
        require(len(encoding.table) >= FIRST_LEVEL, "an encoding's table is too short")
        require(np.isfinite(encoding.table).all(), "an encoding is not finite")


def _check_forest(forest: Forest, features: Features) -> None:
    require(forest.n_trees > 0, "it has no trees")
    require((forest.n_splits >= 0).all(), "a tree's size is negative")
    require(len(forest.parent) == forest.split_start[-1], "parent has the wrong length")
    most_splits = np.where(forest.is_oblivious, MAX_DEPTH, MAX_LEAVES - 1)
    require((forest.n_splits <= most_splits).all(), "a tree is too deep")
    tree, number = members_of(forest.n_splits)
    is_earlier = (forest.parent >= 0) & (forest.parent <= number)
    is_sound = np.where(forest.is_oblivious[tree], forest.parent == EVERY_LEAF, is_earlier)
    require(is_sound.all(), "a split divides a leaf that does not exist")
    for names, starts in ((SPLIT_FIELDS, forest.split_start), (LEAF_FIELDS, forest.leaf_start)):
        for name in names:
            require(len(getattr(forest, name)) == starts[-1], f"{name} has the wrong length")
    is_known = (forest.feature >= 0) & (forest.feature < features.n_features)
    require(is_known.all(), "a split is on an unknown feature")
    holds_codes = np.zeros(features.n_features, bool)
    holds_codes[list(features.schema.levels)] = True
    is_suited = holds_codes[forest.feature] == forest.is_category
    require(is_suited.all(), "a split does not suit its column")
    codes = forest.threshold[forest.is_category]
    require((codes == np.rint(codes).clip(0, MAX_SPLIT_CODE)).all(), "a split has an unknown code")
    require(not np.isnan(forest.threshold).any(), "a threshold is NaN")
    for name in ("base_scores", "leaf_values"):
        require(np.isfinite(getattr(forest, name)).all(), f"{name} is not finite")
    for name in ("gain", "leaf_cover"):
        require((getattr(forest, name) >= 0).all(), f"{name} is negative or NaN")
