"""Which columns matter, a row of the picture for each."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import rankdata

from gpuboost.backend import to_host
from gpuboost.data.frames import read_frame
from gpuboost.explain.values import read_for_display
from gpuboost.plot.canvas import (
    GUIDE,
    LITERAL,
    add_legend,
    axes_for_rows,
    matplotlib,
    model_of,
    require_count,
    shorten,
)
from gpuboost.plot.outputs import describe_outputs, find_output

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TOTALS = {"gain": "total gain", "split": "splits", "cover": "total cover"}
LOW_TO_HIGH = ["#1e88e5", "#8e44ad", "#ff0d57"]
NO_ORDER = "0.6"
SWARM_BINS = 80


def importance(
    model: Any, kind: str = "gain", *, max_columns: int = 20, ax: "Axes | None" = None
) -> "Axes":
    """Each column's share of the `"gain"`, the splits (`"split"`) or the `"cover"`."""
    names, totals = model_of(model).column_names, model.feature_importance(kind)
    shares, top = 100 * totals / (totals.sum() or 1), _largest(totals, max_columns)
    ax = axes_for_rows(ax, [names[column] for column in top])
    ax.bar_label(ax.barh(range(len(top)), shares[top], height=0.7), fmt="%.1f", padding=3)
    ax.set_xlim(0, 1.12 * (shares.max() or 1))
    ax.set_xlabel(f"Share of {TOTALS[kind]} (%){_note_on_rest(top, names)}")
    return ax


def shap_summary(
    model: Any, X: Any, *, output: Any = None, max_columns: int = 15, ax: "Axes | None" = None
) -> "Axes":
    """A dot for each row and column at its SHAP value, coloured by the rank of the cell's value.

    With several outputs, `output` is the class or position to show. Without it, each column has
    a bar of its mean absolute value for each output.
    """
    fitted = model_of(model)
    values, names = to_host(model.shap_values(X))[:, :-1], fitted.column_names
    if len(values) == 0:
        raise ValueError("shap_summary needs at least one row.")
    if values.ndim == 3 and output is None:
        return _stack_outputs(abs(values).mean(axis=0), names, model, max_columns, ax)
    number = find_output(model, output)
    values = np.atleast_3d(values)[:, :, number]
    top, schema = _largest(abs(values).mean(axis=0), max_columns), fitted.features.schema
    cells = read_for_display(schema, read_frame(X))[0]
    cells[:, list(schema.levels)] = np.nan

    ax = axes_for_rows(ax, [names[column] for column in top], row_height=0.36)
    palette = matplotlib("colors").LinearSegmentedColormap.from_list("values", LOW_TO_HIGH)
    style = {"cmap": palette.with_extremes(bad=NO_ORDER), "vmin": 0, "vmax": 1, "linewidths": 0}
    for row, column in enumerate(top):
        ranks = rankdata(cells[:, column], nan_policy="omit") - 0.5
        dots = ax.scatter(
            values[:, column],
            row + _swarm(values[:, column]),
            s=9,
            c=ranks / max(1, np.isfinite(ranks).sum()),
            plotnonfinite=True,
            rasterized=len(values) > 500,
            **style,
        )
    ax.axvline(0, **GUIDE)
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("Value", labelpad=-18)
    if np.isnan(cells[:, top]).any():
        ax.set_title("grey: a category or a missing value", loc="right", size=8, color="0.4")
    bar.outline.set_visible(False)
    is_plain = len(fitted.forest.base_scores) == 1 and not hasattr(model, "classes_")
    subject = "" if is_plain else f" for {shorten(describe_outputs(model)[number])}"
    ax.set_xlabel(f"SHAP value{subject}{_note_on_rest(top, names)}", **LITERAL)
    return ax


def _stack_outputs(
    sizes: np.ndarray, names: list[str], model: Any, max_columns: int, ax: "Axes | None"
) -> "Axes":
    top = _largest(sizes.sum(axis=1), max_columns)
    ax, starts = axes_for_rows(ax, [names[k] for k in top]), sizes.cumsum(axis=1) - sizes
    bars = [
        ax.barh(range(len(top)), size, height=0.7, left=start)
        for size, start in zip(sizes[top].T, starts[top].T, strict=True)
    ]
    ax.set_xlim(0, 1.05 * (sizes.sum(axis=1).max() or 1))
    ax.set_xlabel(f"Mean |SHAP value|{_note_on_rest(top, names)}")
    add_legend(ax, bars, describe_outputs(model))
    return ax


def _largest(sizes: np.ndarray, max_columns: int) -> np.ndarray:
    require_count("max_columns", max_columns)
    return np.argsort(-sizes, kind="stable")[:max_columns]


def _note_on_rest(top: np.ndarray, names: list[str]) -> str:
    return f", top {len(top)} of {len(names):,} columns" if len(top) < len(names) else ""


def _swarm(values: np.ndarray) -> np.ndarray:
    """Heights that spread dots of about the same value apart, so that width shows density."""
    cell = ((values - values.min()) / (np.ptp(values) or 1) * SWARM_BINS).astype(int)
    place = rankdata(cell, method="ordinal") - rankdata(cell)
    return 0.4 * place / max(4, abs(place).max())
