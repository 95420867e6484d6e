"""The model in tables: its columns, their importances, and its trees."""

from typing import Any

import numpy as np

from gpuboost.data.schema import FIRST_LEVEL, MISSING
from gpuboost.model.forest import members_of, offsets
from gpuboost.model.model import Model

IMPORTANCES = ("gain", "split", "cover")


def output_labels(model: Model, classes: np.ndarray | None) -> list[Any]:
    """Each output's class, or else its position. Two classes have one output: the second's."""
    n_outputs = len(model.forest.base_scores)
    return list(range(n_outputs)) if classes is None else classes[-n_outputs:].tolist()


def feature_name(model: Model, feature: int, names: list[str]) -> str:
    features, n_columns = model.features, model.features.schema.n_columns
    if feature < n_columns:
        return names[feature]
    encoding = features.encodings[feature - n_columns]
    statistic = encoding.statistic.replace("mean", "target mean")
    statistic = statistic.removesuffix(" 0") if len(model.forest.base_scores) == 1 else statistic
    return f"{statistic} by {' and '.join(names[column] for column in encoding.columns)}"


def importances(model: Model, kind: str) -> np.ndarray:
    """Totals by column. An oblivious level is one split, and a pair's columns share its credit."""
    if kind not in IMPORTANCES:
        raise ValueError(f"kind must be one of {', '.join(map(repr, IMPORTANCES))}. Got {kind!r}.")
    forest = model.forest
    credit = forest.gain if kind == "gain" else np.ones(len(forest.gain))
    if kind == "cover":
        spelled, source = forest.spelled_out()
        root = np.repeat(offsets(2 * spelled.n_splits + 1)[:-1], spelled.n_splits)
        credit = np.bincount(
            source, spelled.find_node_covers()[root + spelled.find_nodes().of_split]
        )
    by_feature, totals = (
        np.bincount(forest.feature, credit),
        np.zeros(model.features.schema.n_columns),
    )
    for feature in model.used_features:
        columns = list(model.features.columns_of(feature))
        totals[columns] += by_feature[feature] / len(columns)
    return totals


def describe_columns(model: Model) -> list[dict[str, Any]]:
    schema, names = model.features.schema, model.column_names
    used_as: list[list[str]] = [[] for _ in names]
    for feature in model.used_features:
        for column in model.features.columns_of(feature):
            directly = "one level against the rest" if column in schema.levels else "thresholds"
            used_as[column].append(
                directly if feature == column else feature_name(model, feature, names)
            )
    return [
        {
            "column": name,
            "read_as": str(schema.kinds[column]),
            "levels": len(schema.levels[column]) if column in schema.levels else None,
            "used_as": list(dict.fromkeys(used_as[column])),
        }
        for column, name in enumerate(names)
    ]


def trees_table(model: Model, trees: np.ndarray) -> dict[str, np.ndarray]:
    """A row for each node. Every leaf of an oblivious level gets its own copy of the split."""
    forest, _ = model.forest.take_trees(trees).spelled_out()
    of_split, of_leaf = forest.find_nodes()
    tree, node = members_of(2 * forest.n_splits + 1)
    root, number = offsets(2 * forest.n_splits + 1)[:-1], members_of(forest.n_splits)[1]
    splits = np.repeat(root, forest.n_splits) + of_split
    leaves = np.repeat(root, forest.n_splits + 1) + of_leaf

    def column(at: np.ndarray, values: Any, blank: Any, dtype: type) -> np.ndarray:
        filled: np.ndarray = np.full(len(node), blank, dtype)
        filled[at] = values
        return filled

    names, levels = model.column_names, model.features.schema.levels
    name_of = {feature: feature_name(model, feature, names) for feature in model.used_features}
    is_category, codes = forest.is_category, forest.threshold[forest.is_category].astype(int)
    chosen = zip(forest.feature[is_category].tolist(), codes.tolist(), strict=True)
    categories = [
        levels[feature][code - FIRST_LEVEL] if code >= FIRST_LEVEL else None
        for feature, code in chosen
    ]
    missing_left = np.where(is_category, forest.threshold == MISSING, forest.missing_left)
    table = {
        "tree": trees[tree],
        "node": node,
        "feature": column(
            splits, [name_of[feature] for feature in forest.feature.tolist()], None, object
        ),
        "threshold": column(splits[~is_category], forest.threshold[~is_category], np.nan, float),
        "category": column(splits[is_category], categories, None, object),
        "left": column(splits, 2 * number + 1, -1, int),
        "right": column(splits, 2 * number + 2, -1, int),
        "missing": column(splits, 2 * number + 2 - missing_left, -1, int),
        "gain": column(splits, forest.gain, np.nan, float),
        "cover": forest.find_node_covers(),
        "leaf": column(leaves, members_of(forest.n_splits + 1)[1], -1, int),
    }
    for output, values in enumerate(forest.leaf_values.T):
        table["value" if len(forest.base_scores) == 1 else f"value_{output}"] = column(
            leaves, values, np.nan, float
        )
    return table
