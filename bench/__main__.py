"""Times gpuboost beside XGBoost on a GPU, or beside XGBoost, LightGBM and CatBoost on a CPU."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import asdict, fields
from datetime import UTC, datetime
from pathlib import Path

from bench import hardware, report
from bench.cases import Options, Shape
from bench.libraries import LIBRARIES
from bench.merge import Run, merge_results, read_runs
from bench.records import SUBJECT, Case, Metrics, Result, Status
from bench.runner import run_suite
from bench.suites import SUITES


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def shape(text: str) -> Shape:
    rows, separator, features = text.partition("x")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected a shape such as 1000000x28, got {text!r}")
    return positive(rows), positive(features)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    summaries = "; ".join(f"{name}: {suite.summary}" for name, suite in SUITES.items())
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="auto: a GPU if usable")
    add("--suite", nargs="+", choices=SUITES, default=["fit"], help=f"{summaries} (default: fit)")
    add("--cases", nargs="+", metavar="TEXT", help="only cases with one of these in their label")
    add("--list", action="store_true", help="print the cases and their libraries, and stop")
    add("--shapes", nargs="+", type=shape, metavar="ROWSxFEATURES", help="default: the suite's")
    add("--depths", nargs="+", type=positive, help="default: the suite's")
    add("--rounds", type=positive, help="default: the suite's")
    add("--threads", type=positive, default=hardware.usable_cores(), help="default: every core")
    add(
        "--repeats",
        type=positive,
        help="timed runs behind each median (default: 3, or 1 with the sweep); a call under 0.3 s "
        "is made at least 3 times",
    )
    add("--libraries", nargs="+", choices=LIBRARIES, help="default: the suite's")
    add("--depthwise", action="store_true", help="grow the fit suite's trees depth-wise")
    add("--no-equal-loss", dest="equal_loss", action="store_false", help="skip time to equal loss")
    add(
        "--max-rounds-factor",
        type=positive,
        default=5,
        help="give up on equal loss at this multiple of the rounds (default: 5)",
    )
    add("--json", type=Path, metavar="FILE", help="write the results here, as each one arrives")
    add(
        "--data",
        type=lambda text: str(Path(text).expanduser().resolve()),
        default="~/.cache/gpuboost-bench",
        metavar="DIR",
        help="where the real tables are kept as Parquet from first use (default: %(default)s)",
    )
    files = {"nargs": "+", "type": Path, "default": [], "metavar": "FILE"}
    earlier = parser.add_mutually_exclusive_group().add_argument
    earlier("--merge", **files, help="run nothing, and report these --json files; later ones win")
    earlier("--reuse", **files, help="take the results that this run lacks from these --json files")
    return parser


def read_files(parser: argparse.ArgumentParser, paths: Sequence[Path]) -> dict[str, Run]:
    try:
        return read_runs(paths)
    except (OSError, ValueError) as error:
        parser.error(str(error))


def report_merged(
    parser: argparse.ArgumentParser, paths: Sequence[Path], output: Path | None
) -> None:
    runs = read_files(parser, paths).values()
    if output and len(runs) > 1:
        parser.error("--json holds one device's results; merge the CPU's and the GPU's apart")
    for run in runs:
        print(report.to_markdown(*run))
        if output:
            write_json(output, *run)


def write_json(path: Path, context: Metrics, results: Sequence[Result]) -> None:
    """A run that is killed while writing leaves the file as it was."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(report.to_json(context, results))
    partial.replace(path)


def choose_gpu(parser: argparse.ArgumentParser, device: str) -> Metrics | None:
    if device == "cpu":
        return None
    gpu, error = hardware.describe_gpu()
    if error and device == "cuda":
        parser.error(f"no usable GPU ({error}); check CuPy and the driver, or pass --device cpu")
    return gpu or None


def choose_libraries(case: Case, named: Sequence[str] | None) -> Sequence[str]:
    if chosen := SUITES[case.suite].libraries or named:
        return chosen
    wanted = (SUBJECT, *case.peers) if case.peers is not None else LIBRARIES
    return [name for name in wanted if case.device in LIBRARIES[name].devices]


def main() -> int:
    """Returns 1 if a library failed or is missing."""
    parser = make_parser()
    arguments = parser.parse_args()
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: the directory {arguments.json.parent} does not exist")
    if arguments.merge:
        report_merged(parser, arguments.merge, arguments.json)
        return 0
    # Listing a GPU's cases needs no GPU.
    only_lists = arguments.list and arguments.device == "cuda"
    gpu = None if only_lists else choose_gpu(parser, arguments.device)
    device = arguments.device = "cuda" if gpu or only_lists else "cpu"
    for name in arguments.libraries or ():
        if device not in LIBRARIES[name].devices:
            parser.error(f"{name} is not timed on {device}; leave it out or change --device")
    reused = read_files(parser, arguments.reuse)
    earlier = reused[device].results if device in reused else []

    arguments.repeats = arguments.repeats or min(SUITES[name].repeats for name in arguments.suite)
    options = Options(**{field.name: getattr(arguments, field.name) for field in fields(Options)})
    plan = {
        case: choose_libraries(case, arguments.libraries)
        for name in arguments.suite
        for case in SUITES[name].cases(options)
        if any(text in case.label for text in arguments.cases or [""])
    }
    if not plan:
        parser.error("--cases matches no case; --list without it shows their labels")
    if arguments.list:
        for case, libraries in plan.items():
            print(f"[{case.suite}] {case.label}: {', '.join(libraries)}")
        return 0

    context = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "options": asdict(options),
        "hardware": hardware.describe_host() | {"gpu": gpu},
        "versions": hardware.runtime_versions() | ({"cupy": gpu["cupy"]} if gpu else {}),
    }
    order = {case: position for position, case in enumerate(plan)}
    results: list[Result] = []
    for name in dict.fromkeys(arguments.suite):
        for result in run_suite({case: plan[case] for case in plan if case.suite == name}, earlier):
            results = sorted([*results, result], key=lambda each: order[each.case])
            print(report.progress_line(result), file=sys.stderr)
            if arguments.json:
                write_json(arguments.json, context, merge_results([*earlier, *results]))
    print(report.to_markdown(context, merge_results([*earlier, *results])))
    return int(any(result.status in (Status.FAILED, Status.MISSING) for result in results))


if __name__ == "__main__":
    sys.exit(main())
