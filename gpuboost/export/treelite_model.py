"""A model for Treelite. It reads the user's columns, with each category as a whole number."""

import json
from typing import Any

import numpy as np

from gpuboost.data.frames import Frame
from gpuboost.data.schema import FIRST_LEVEL, MISSING, UNSEEN, Schema
from gpuboost.export.columns import read_columns, values_by_code
from gpuboost.model.forest import offsets
from gpuboost.model.model import Model
from gpuboost.optional import import_optional

POSTPROCESSORS = {
    "identity": "identity",
    "exp": "exponential",
    "sigmoid": "sigmoid",
    "softmax": "softmax",
}
MAX_OWN_NUMBER = 1 << 24
"""Treelite's runtimes may read categories as float32."""
MAX_LISTED_LEVELS = 100_000_000
"""Over all nodes, at four bytes each."""


def stands_for_itself(levels: list[Any]) -> bool:
    return all(isinstance(level, int) and 0 <= level < MAX_OWN_NUMBER for level in levels)


def numbers_by_code(schema: Schema, column: int) -> np.ndarray:
    levels = schema.levels[column]
    numbers = np.empty(schema.n_codes(column))
    numbers[UNSEEN], numbers[MISSING] = -1, np.nan
    numbers[FIRST_LEVEL:] = levels if stands_for_itself(levels) else np.arange(len(levels))
    return numbers


def read_matrix(model: Model, frame: Frame) -> np.ndarray:
    schema = model.features.schema
    return np.column_stack([*read_columns(schema, frame, lambda k: numbers_by_code(schema, k))])


def to_treelite(model: Model, is_ranker: bool) -> Any:
    _refuse_inexpressible(model)
    builder = _new_builder(model, is_ranker)
    forest, source = model.forest.spelled_out()
    tests = _restate_splits(model, np.bincount(source))
    (of_split, of_leaf), covers = forest.find_nodes(), forest.find_node_covers()
    values = forest.leaf_values[:, 0] if len(forest.base_scores) == 1 else forest.leaf_values
    for tree, root in enumerate(offsets(2 * forest.n_splits + 1)[:-1]):
        builder.start_tree()
        # The builder takes a tree's first node for its root, and that is its first split's.
        for number, split in enumerate(range(*forest.split_start[tree : tree + 2])):
            test = tests[source[split]]
            add = builder.numerical_test if "threshold" in test else builder.categorical_test
            builder.start_node(of_split[split])
            add(**test, left_child_key=2 * number + 1, right_child_key=2 * number + 2)
            builder.gain(forest.gain[split])
            builder.sum_hess(covers[root + of_split[split]])
            builder.end_node()
        for leaf in range(*forest.leaf_start[tree : tree + 2]):
            builder.start_node(of_leaf[leaf])
            builder.leaf(values[leaf].tolist())
            builder.sum_hess(forest.leaf_cover[leaf])
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def _refuse_inexpressible(model: Model) -> None:
    if model.link.name not in POSTPROCESSORS:
        raise ValueError(
            "Treelite cannot express several quantiles, which are sorted so that they never "
            "cross. Use to_onnx, or train a model for each quantile."
        )
    for feature in model.used_features:
        if len(columns := model.features.columns_of(feature)) > 1:
            first, second = (model.column_names[column] for column in columns)
            raise ValueError(
                f"Treelite cannot express the category pair of {first!r} and {second!r}: a test "
                "reads one column. Use to_onnx, or train with category_pairs=0."
            )


def _new_builder(model: Model, is_ranker: bool) -> Any:
    building = import_optional("treelite.model_builder", "to_treelite")
    forest, schema, link = model.forest, model.features.schema, model.link.name
    n_outputs = len(forest.base_scores)
    n_targets, n_classes = (1, n_outputs) if link == "softmax" else (n_outputs, 1)
    other_task = "kLearningToRank" if is_ranker else "kRegressor"
    attributes = {
        "columns": model.column_names,
        # As text within the text, since Treelite's parser alters some numbers and refuses others.
        "levels": json.dumps(
            [
                None if stands_for_itself(levels := schema.levels.get(column, [])) else levels
                for column in range(schema.n_columns)
            ]
        ),
    }
    return building.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=building.Metadata(
            num_feature=schema.n_columns,
            task_type={"sigmoid": "kBinaryClf", "softmax": "kMultiClf"}.get(link, other_task),
            average_tree_output=False,
            num_target=n_targets,
            num_class=[n_classes] * n_targets,
            leaf_vector_shape=(n_targets, n_classes),
        ),
        tree_annotation=building.TreeAnnotation(
            num_tree=forest.n_trees,
            target_id=[-1 if n_targets > 1 else 0] * forest.n_trees,  # -1 is all of them
            class_id=[-1 if n_classes > 1 else 0] * forest.n_trees,
        ),
        postprocessor=building.PostProcessorFunc(POSTPROCESSORS[link]),
        base_scores=forest.base_scores.tolist(),
        attributes=attributes,
    )


def _restate_splits(model: Model, n_copies: np.ndarray) -> list[dict[str, Any]]:
    """The builder's arguments. A threshold on an encoding becomes the set of levels past it."""
    forest, features, schema = model.forest, model.features, model.features.schema
    numbers = {column: numbers_by_code(schema, column)[FIRST_LEVEL:] for column in schema.levels}
    tests: list[dict[str, Any]] = []
    n_listed = np.zeros(schema.n_columns, np.int64)
    for split, feature in enumerate(forest.feature.tolist()):
        (column,), threshold = features.columns_of(feature), forest.threshold[split]
        if column not in schema.levels:
            test = {"threshold": threshold, "opname": "<="}
            tests.append(
                test | {"feature_id": column, "default_left": bool(forest.missing_left[split])}
            )
            continue
        values = values_by_code(features, feature).astype(np.float64)
        goes_left = values == threshold if forest.is_category[split] else values <= threshold
        # Whatever is not listed goes with the unseen levels.
        listed = numbers[column][goes_left[FIRST_LEVEL:] != goes_left[UNSEEN]]
        n_listed[column] += len(listed) * n_copies[split]
        if n_listed.sum() > MAX_LISTED_LEVELS:
            raise ValueError(
                f"Treelite cannot express column {model.column_names[n_listed.argmax()]!r} in "
                f"reasonable space: its nodes would list over {MAX_LISTED_LEVELS:,} levels. Use "
                "to_onnx, which stores each level once."
            )
        tests.append(
            {
                "feature_id": column,
                "default_left": bool(goes_left[MISSING]),
                "category_list": np.sort(listed).astype(np.uint32),
                "category_list_right_child": bool(goes_left[UNSEEN]),
            }
        )
    return tests
