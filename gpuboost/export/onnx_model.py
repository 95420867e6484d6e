"""A model as an ONNX graph: features, trees, link and labels, all in float64."""

import json
from typing import Any

import numpy as np

from gpuboost.export.onnx_features import add_features
from gpuboost.export.onnx_graph import Graph
from gpuboost.export.onnx_trees import add_trees
from gpuboost.model.model import Model
from gpuboost.objectives.links import Link

ELEMENTWISE = {"identity": "Identity", "exp": "Exp", "sigmoid": "Sigmoid"}


def to_onnx(model: Model, classes: np.ndarray | None, indicator: np.ndarray | None) -> Any:
    """With several labels to a row, `indicator` has the values for no and yes."""
    graph, n_outputs = Graph(), len(model.forest.base_scores)
    labels = None if classes is None else _as_tensor(classes if indicator is None else indicator)
    matrix, forest, notes = add_features(graph, model)
    scores = add_trees(graph, matrix, forest)
    if labels is None:
        graph.output("prediction", _add_link(graph, model.link, scores), float, n_outputs)
    else:
        if model.link.name == "softmax":
            winners, width = graph.add("ArgMax", scores, axis=1), 1
        else:
            winners, width = graph.cast(graph.add("Greater", scores, np.zeros(())), int), n_outputs
        graph.output("label", graph.add("Gather", labels, winners), labels.dtype, width)
        if n_outputs == 1:
            scores = graph.add("Concat", graph.add("Neg", scores), scores, axis=1)
        graph.output(
            "probabilities", _add_link(graph, model.link, scores), float, max(2, n_outputs)
        )
    return graph.finish({"columns": json.dumps(model.column_names), **notes})


def _add_link(graph: Graph, link: Link, scores: str) -> str:
    """As nodes, since onnxruntime ignores the trees' own `post_transform` with one target."""
    if link.name == "softmax":
        return graph.add("Softmax", scores, axis=1)
    if link.name == "ordered":
        every = np.array([len(link.ranks)])
        ascending = graph.add("TopK", scores, every, n_results=2, axis=1, largest=0)
        return graph.add("Gather", ascending, np.array(link.ranks), axis=1)
    return graph.add(ELEMENTWISE[link.name], scores)


def _as_tensor(classes: np.ndarray) -> np.ndarray:
    values = classes.tolist()
    if all(isinstance(value, str) for value in values):
        return np.array([str.__str__(value) for value in values], object)
    if classes.dtype.kind in "biufO" and all(isinstance(its, int | float) for its in values):
        numbers = np.array(values)  # 64 bits wide, which every runtime can gather
        if numbers.dtype.kind in "biuf" and numbers.tolist() == values:
            return numbers
    raise ValueError(
        f"ONNX cannot express class labels such as {classes[-1]!r}. Train on text, booleans or "
        "numbers of up to 64 bits."
    )
