"""How the mean prediction follows one column."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuboost.data.columns import Kind
from gpuboost.data.schema import find_columns
from gpuboost.plot.canvas import (
    LITERAL,
    add_legend,
    axes_for,
    axes_for_rows,
    matplotlib,
    model_of,
    shorten,
)
from gpuboost.plot.outputs import describe_outputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MARKED_POINTS = 15
HOUR = np.timedelta64(3600, "s")
SPANS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def partial_dependence(
    model: Any,
    X: Any,
    column: str | int,
    *,
    grid: int | Sequence[Any] = 40,
    ax: "Axes | None" = None,
) -> "Axes":
    """The estimator's `partial_dependence`: a line for numbers and times, and dots for levels."""
    fitted = model_of(model)
    schema = fitted.features.schema
    values, means = model.partial_dependence(X, column, grid=grid)
    number = find_columns(schema.names, schema.n_columns, [column], "column")[0]
    name, kind = shorten(fitted.column_names[number]), schema.kinds[number]
    means, outputs = means.reshape(len(values), -1), describe_outputs(model)
    measured = "Mean probability" if hasattr(model, "classes_") else "Mean prediction"
    if hasattr(model, "classes_") and len(outputs) == 1:
        measured += f" of {shorten(outputs[0])}"

    notes: list[tuple[Any, str]] = []
    if kind is Kind.CATEGORY:
        order = np.argsort(-means[:, 0], kind="stable")
        ax = axes_for_rows(ax, ["(missing)" if its is None else its for its in values[order]])
        handles: list[Any] = ax.plot(means[order], range(len(order)), "o")
        ax.grid(axis="y", color="0.92")
        horizontal, vertical = measured, name
    else:
        ax = axes_for(ax)
        positions, unit = _place(kind, values)
        handles, notes = _draw_lines(ax, positions, means)
        horizontal, vertical = name + unit, measured
    ax.set_xlabel(horizontal, **LITERAL)
    ax.set_ylabel(vertical, **LITERAL)
    entries = [*zip(handles, outputs, strict=True)] * (len(outputs) > 1) + notes
    if entries:
        add_legend(ax, *zip(*entries, strict=True))
    return ax


def _place(kind: Kind, values: np.ndarray) -> tuple[np.ndarray, str]:
    """Positions that matplotlib can draw, and their unit."""
    if kind is Kind.TIME:
        return values / HOUR, " (hour of the day)"
    if kind is Kind.DURATION:
        seconds = values / np.timedelta64(1, "s")
        longest = np.nan_to_num(abs(seconds)).max()
        unit = next((name for name, span in SPANS.items() if longest >= 3 * span), "seconds")
        return seconds / SPANS[unit], f" ({unit})"
    return values, " (UTC)" if kind is Kind.INSTANT else ""


def _draw_lines(
    ax: "Axes", positions: np.ndarray, means: np.ndarray
) -> tuple[list[Any], list[tuple[Any, str]]]:
    """Return each output's line, and the legend's entry for missing values if there are any."""
    drawn = np.flatnonzero(np.isfinite(positions))
    drawn = drawn[np.argsort(positions[drawn])]
    marker = "o" if len(drawn) <= MAX_MARKED_POINTS else ""
    lines = ax.plot(positions[drawn], means[drawn], marker=marker, markersize=4)
    if positions.dtype.kind == "M":
        dates = matplotlib("dates")
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif (positions[drawn] % 1 == 0).all():
        ax.locator_params(axis="x", integer=True)
    levels = [
        ax.axhline(mean, color=line.get_color(), linestyle=":")
        for when_missing in means[np.isnan(positions)][:1]
        for line, mean in zip(lines, when_missing, strict=True)
    ]
    return lines, [(level, "when missing") for level in levels[:1]]
