"""Presents results as Markdown and as JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from operator import attrgetter

from bench.cases import GROWTH_FACTOR
from bench.figures import EQUAL_LOSS, FIGURES, LOSS, OPERATION, Figure
from bench.libraries import LIBRARIES
from bench.ratios import FLOORS, Comparison, Speedup, compare, growth
from bench.records import SUBJECT, Case, Measure, Metrics, Result, Status, grouped
from bench.suites import SUITES

ABSENT = "n/a"


def shows(result: Result, figure: Figure) -> bool:
    return figure.metric in result.metrics or (
        figure is EQUAL_LOSS and "lowest_loss" in result.metrics
    )


def figures_of(results: Sequence[Result]) -> list[Figure]:
    return [figure for figure in FIGURES if any(shows(result, figure) for result in results)]


def by_suite(results: Sequence[Result]) -> dict[str, list[Result]]:
    return grouped(results, attrgetter("case.suite"))


def versions(results: Sequence[Result]) -> dict[str, str]:
    return {each.library: each.metrics["version"] for each in results if "version" in each.metrics}


def cell(result: Result | None, figure: Figure) -> str:
    if result is None:
        return ABSENT
    metrics, aside = result.metrics, figure.aside
    if not shows(result, figure):
        return ABSENT if result.status is Status.OK else result.status
    if figure.metric not in metrics:
        lowest, target = (LOSS.render(metrics[name]) for name in ("lowest_loss", "target_loss"))
        return f"not reached in {result.case.max_rounds:,} rounds ({lowest} > {target})"
    text = figure.render(metrics[figure.metric])
    has_aside = aside and aside.metric in metrics
    return f"{text} ({aside.render(metrics[aside.metric])})" if has_aside else text


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def speedup_cell(speedup: Speedup | None) -> str:
    return f"{speedup.ratio:.2f}× {speedup.peer}" if speedup else ABSENT


def mean_cell(comparison: Comparison) -> str:
    ratios, cases = comparison.ratios, len(comparison.by_case)
    if not ratios:
        return ABSENT
    scope = f"{len(ratios)} of {cases} cases, lowest {min(ratios):.2f}×"
    return f"**{comparison.geometric_mean:.2f}×** ({scope})"


def shared_label_parts(results: Sequence[Result]) -> list[str]:
    parts = results[0].case.label_parts
    return [part for part in parts if all(part in each.case.label_parts for each in results)]


def own_label(case: Case, shared: Sequence[str]) -> str:
    return ", ".join(part for part in case.label_parts if part not in shared)


def figure_rows(
    results: Sequence[Result], figure: Figure, libraries: Sequence[str]
) -> Iterator[list[str]]:
    """A row for each case that has the figure: label, each library's cell and speed-up."""
    shared = shared_label_parts(results)
    comparison = compare(results, figure.metric)
    for case, group in grouped(results, attrgetter("case")).items():
        if any(shows(result, figure) for result in group):
            by_library = {result.library: result for result in group}
            yield [
                own_label(case, shared),
                *(cell(by_library.get(library), figure) for library in libraries),
                speedup_cell(comparison.by_case[case]) if figure.is_compared else "",
            ]
    if figure.is_compared:
        # Only sizes are averaged: a mean over policies or losses would mean little.
        for variant, group in grouped(results, attrgetter("case.variant")).items():
            alike = compare(group, figure.metric)
            if len(alike.by_case) > 1 and alike.ratios:
                label = ", ".join(filter(None, ["Geometric mean", variant]))
                yield [label, *[""] * len(libraries), mean_cell(alike)]


def libraries_of(results: Sequence[Result]) -> list[str]:
    return [name for name in LIBRARIES if any(each.library == name for each in results)]


def sweep_table(results: Sequence[Result]) -> str:
    libraries, comparison, rows = libraries_of(results), compare(results, OPERATION.metric), []
    for group, members in grouped(results, attrgetter("case.group")).items():
        for position, (case, line) in enumerate(grouped(members, attrgetter("case")).items()):
            by_library = {result.library: result for result in line}
            cells = [cell(by_library.get(library), OPERATION) for library in libraries]
            names = ["" if position else group, case.variant, ", ".join(case.setting_parts)]
            rows.append([*names, *cells, speedup_cell(comparison.by_case[case])])
    headings = ["Group", "Line", "Settings", *libraries, "Speed-up"]
    return f"{OPERATION.title}:\n\n{table(headings, rows)}"


def sweep_summary(results: Sequence[Result]) -> str:
    comparison = compare(results, OPERATION.metric)
    if (lowest := comparison.lowest) is None:
        return ""
    n_compared = len(comparison.ratios)
    return (
        f"- Geometric mean: **{comparison.geometric_mean:.2f}×** "
        f"({n_compared} of {len(comparison.by_case)} lines have a ratio)\n"
        f"- Lowest: {speedup_cell(comparison.by_case[lowest])} ({lowest.label})\n"
        f"- Under {FLOORS[lowest.device]:g}×: {len(comparison.under_floor)} of {n_compared}"
    )


def growth_summary(results: Sequence[Result]) -> str:
    headings, lines = {figure.metric: figure.heading for figure in FIGURES}, []
    for small, ratios in growth(results, GROWTH_FACTOR):
        costs = "; ".join(f"{headings[name]} {ratio:.2f}×" for name, ratio in ratios.items())
        lines.append(
            f"- {small.library}, on {GROWTH_FACTOR} times the rows of {small.case.label}: {costs}"
        )
    return "\n".join(lines)


def figures_table(results: Sequence[Result]) -> str:
    libraries = libraries_of(results)
    rows = [
        ["" if position else figure.title, *row]
        for figure in figures_of(results)
        for position, row in enumerate(figure_rows(results, figure, libraries))
    ]
    columns = zip(["Figure", "Case", *libraries, "Speed-up"], *rows, strict=True)
    filled = [column for column in columns if set(column[1:]) - {"", ABSENT}]
    if not filled:
        return ""
    headings, *rows = zip(*filled, strict=True)
    return table(headings, rows)


def problem(result: Result) -> str:
    if result.status is not Status.OK:
        return f"{result.status}: {result.error}"
    if Measure.EQUAL_LOSS in result.case.measures and "target_loss" not in result.metrics:
        return f"no time to equal loss, as there is no {result.case.reference} loss to aim for"
    return ""


def progress_line(result: Result) -> str:
    """Holds the figures, so that a run that is cut short still shows them."""
    figures = [f"{figure.title} {cell(result, figure)}" for figure in figures_of([result])]
    details = "; ".join(filter(None, [*figures, problem(result)]))
    return f"[{result.case.suite}] {result.case.label}, {result.library}: {details}"


def problem_list(results: Sequence[Result]) -> str:
    """A line for each library and reason, however many cases it holds for."""
    problems = grouped(filter(problem, results), lambda each: f"{each.library}, {problem(each)}")
    shared, lines = shared_label_parts(results), []
    for text, group in problems.items():
        cases = "; ".join(own_label(each.case, shared) for each in group)
        lines.append(f"- {text} ({cases})" if cases else f"- {text}")
    return "\n".join(lines)


def suite_section(name: str, results: Sequence[Result]) -> str:
    shared = ", ".join(shared_label_parts(results))
    parts = [
        f"## {name}: {SUITES[name].summary}",
        " ".join(filter(None, [shared and f"Settings: {shared}.", SUITES[name].note])),
        sweep_table(results) if name == "sweep" else figures_table(results),
        problem_list(results),
        sweep_summary(results),
        growth_summary(results) if name == "growth" else "",
    ]
    return "\n\n".join(filter(None, parts))


def to_markdown(context: Metrics, results: Sequence[Result]) -> str:
    hardware, options = context["hardware"], context["options"]
    gpu = f"{hardware['gpu']['name']}, " if hardware["gpu"] else ""
    packages = ", ".join(map(" ".join, (versions(results) | context["versions"]).items()))
    header = (
        f"{gpu}{hardware['cpu']}. Threads: {options['threads']}. "
        f"Repeats: {options['repeats']}, median shown.\n{packages}.\n"
        f"Speed-up is the fastest peer's time over {SUBJECT}'s."
    )
    return "\n\n".join([header, *(suite_section(*suite) for suite in by_suite(results).items())])


def comparison_record(comparison: Comparison) -> Metrics:
    cases = [
        {"case": case.label, **(asdict(speedup) if speedup else {"ratio": None, "peer": None})}
        for case, speedup in comparison.by_case.items()
    ]
    return {"geometric_mean": comparison.geometric_mean, "cases": cases}


def to_json(context: Metrics, results: Sequence[Result]) -> str:
    speedups = {
        name: {
            figure.metric: comparison_record(compare(group, figure.metric))
            for figure in figures_of(group)
            if figure.is_compared
        }
        for name, group in by_suite(results).items()
    }
    document = context | {
        "versions": context["versions"] | versions(results),
        "results": [asdict(result) for result in results],
        "speedups": speedups,
    }
    return json.dumps(document, indent=2) + "\n"
