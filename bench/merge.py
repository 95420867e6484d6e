"""Reads results back from --json files, and joins those of several runs."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from enum import EnumType
from pathlib import Path
from typing import NamedTuple

from bench.records import Case, Measure, Metrics, Result, Status, grouped

CONTEXT_KEYS = ("started", "options", "hardware", "versions")


class Run(NamedTuple):
    context: Metrics
    results: list[Result]


def merge_results(results: Sequence[Result]) -> list[Result]:
    """The last result of each case and library, in the place of the first.

    A case of another size is another case, so no ratio is taken across sizes.
    """
    cases = {result.case.identity: result.case for result in results}
    latest = {(result.case.identity, result.library): result for result in results}
    return [replace(result, case=cases[identity]) for (identity, _), result in latest.items()]


def case_from_record(record: Metrics) -> Case:
    enums = {each.name: each.type for each in fields(Case) if isinstance(each.type, EnumType)}
    typed = {name: enum(record[name]) for name, enum in enums.items() if name in record}
    typed["measures"] = tuple(map(Measure, record["measures"]))
    typed["peers"] = None if record["peers"] is None else tuple(record["peers"])
    return Case(**record | typed)


def read_run(path: Path) -> Run:
    try:
        document = json.loads(path.read_text())
        results = [
            Result(
                **each | {"case": case_from_record(each["case"]), "status": Status(each["status"])}
            )
            for each in document["results"]
        ]
        return Run({key: document[key] for key in CONTEXT_KEYS}, results)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a --json file of this benchmark ({error!r})") from error


def read_runs(paths: Iterable[Path]) -> dict[str, Run]:
    """One run for each device, with the context of its last file."""
    runs: dict[str, Run] = {}
    for context, results in map(read_run, paths):
        for device, own in grouped(results, lambda result: result.case.device).items():
            earlier = runs[device].results if device in runs else []
            runs[device] = Run(context, merge_results([*earlier, *own]))
    return runs
