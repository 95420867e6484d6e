"""Draws the speed-up of every line of the sweep, from --json files. Later files win."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from bench.figures import OPERATION
from bench.merge import Run, read_runs
from bench.ratios import FLOORS, Comparison, compare
from bench.records import SUBJECT

Row = tuple[str, str]  # A group and a line, or a group and "" for its heading.

OVER_FLOOR, UNDER_FLOOR, MUTED = "#2b6cb0", "#dd6b20", "#666666"
ROW_INCHES = 0.17


def chart_rows(comparisons: Sequence[Comparison]) -> list[Row]:
    """The devices' lines are matched by name, as their sizes differ."""
    groups: dict[str, dict[str, None]] = {}
    for comparison in comparisons:
        for case in comparison.by_case:
            groups.setdefault(case.group, {"": None})[case.variant] = None
    return [(group, name) for group, names in groups.items() for name in names]


def draw_panel(axes: Axes, rows: Sequence[Row], comparison: Comparison, floor: float) -> None:
    by_row = {(case.group, case.variant): its for case, its in comparison.by_case.items()}
    label = {"textcoords": "offset points", "xytext": (3, 0), "va": "center", "fontsize": 7}
    for position, row in enumerate(rows):
        if not row[1]:
            axes.axhspan(position - 0.5, position + 0.5, color="#f0f0f0", linewidth=0)
        elif speedup := by_row.get(row):
            ratio = speedup.ratio
            color = UNDER_FLOOR if ratio < floor else OVER_FLOOR
            axes.barh(position, ratio - 1, left=1, height=0.72, color=color)
            axes.annotate(f"{ratio:.2f}× {speedup.peer}", (max(ratio, 1), position), **label)
        else:
            axes.annotate("n/a", (1, position), color=MUTED, **label)
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(floor, color=MUTED, linewidth=0.7, linestyle=":", zorder=0)
    axes.set_xscale("log")
    low, high = min([1, *comparison.ratios]) / 1.5, max([floor, *comparison.ratios])
    axes.set_xlim(low, high * (high / low) ** 0.3)  # Room for the longest bar's label.
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.tick_params(labelsize=8, labeltop=True, left=False)
    axes.set_xlabel(f"Fastest peer's time over {SUBJECT}'s. Orange is under {floor:g}×.", size=9)
    axes.spines[["left", "right"]].set_visible(False)


def panel_title(run: Run, comparison: Comparison) -> str:
    hardware, threads = run.context["hardware"], run.context["options"]["threads"]
    machine = (
        hardware["gpu"]["name"] if hardware["gpu"] else f"{hardware['cpu']}, {threads} threads"
    )
    return f"{machine}\ngeometric mean {comparison.geometric_mean:.2f}×"


def draw(runs: Mapping[str, Run]) -> Figure:
    comparisons = {}
    for device in filter(runs.__contains__, FLOORS):
        lines = [result for result in runs[device].results if result.case.suite == "sweep"]
        if (comparison := compare(lines, OPERATION.metric)).ratios:
            comparisons[device] = comparison
    if not comparisons:
        raise ValueError(f"no line of the sweep has a time for both {SUBJECT} and a peer")
    rows = chart_rows(list(comparisons.values()))
    size = (2 + 4.5 * len(comparisons), 1.5 + ROW_INCHES * len(rows))
    figure = Figure(figsize=size, layout="constrained")
    (panels,) = figure.subplots(1, len(comparisons), sharey=True, squeeze=False)
    for axes, (device, comparison) in zip(panels, comparisons.items(), strict=True):
        draw_panel(axes, rows, comparison, FLOORS[device])
        axes.set_title(panel_title(runs[device], comparison), size=10)
    panels[0].set_yticks(range(len(rows)), [name or group.capitalize() for group, name in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    for text, (_, name) in zip(panels[0].get_yticklabels(), rows, strict=True):
        text.set_fontweight("normal" if name else "bold")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULTS.json")
    parser.add_argument("output", type=Path, metavar="OUT.png")
    given = parser.parse_args()
    try:
        draw(read_runs(given.results)).savefig(given.output, dpi=130)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
