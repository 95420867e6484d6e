"""What `gpuboost train` adds to the time of DuckDB's reader plus the fit, on a large CSV."""

import argparse
import glob
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv

from bench import hardware
from bench.__main__ import positive
from bench.process import run_in_process
from bench.records import Metrics

N_NUMBERS, N_CITIES, CHUNK_ROWS = 26, 1000, 10_000
GOAL = 0.10


def write_csv(path: Path, n_bytes: int) -> int:
    """Numbers with gaps, a category, a date and a text label. Returns the number of rows."""
    random, n_rows = np.random.default_rng(0), 0
    with path.open("wb") as file:
        while file.tell() < n_bytes:
            x = random.normal(size=(N_NUMBERS, CHUNK_ROWS)).round(5)
            city, day = random.integers([[N_CITIES], [1000]], size=(2, CHUNK_ROWS))
            score = x[0] * x[1] + x[2] + np.sin(city) + day / 1000 + random.normal(size=CHUNK_ROWS)
            columns = {f"x{k}": pa.array(its, mask=its > 2.5) for k, its in enumerate(x)}
            columns["city"] = np.char.add("city ", city.astype(str))
            columns["day"] = np.datetime64("2020-01-01") + day
            columns["label"] = np.where(score > 0.5, "yes", "no")
            options = pyarrow.csv.WriteOptions(include_header=n_rows == 0)
            pyarrow.csv.write_csv(pa.table(columns), file, options)
            n_rows += CHUNK_ROWS
    return n_rows


def read_and_fit(path: Path, rounds: int, device: str) -> Iterator[Metrics]:
    """What a user's own script would do. Its imports are not timed, though the command's are."""
    from gpuboost import GPUBoostClassifier

    start = time.perf_counter()
    # The date column is named, as detecting it would slow the reader and flatter the command.
    types = {"auto_type_candidates": ["BIGINT", "DOUBLE", "VARCHAR"], "dtype": {"day": "DATE"}}
    csv = duckdb.read_csv(glob.escape(str(path)), **types)
    table = pa.table(csv)
    read = time.perf_counter()
    model = GPUBoostClassifier(n_estimators=rounds, device=device, verbose=False)
    model.fit(table.drop_columns("label"), table["label"])
    yield {"read": read - start, "fit": time.perf_counter() - read, "device": model.device_}


def time_parts(path: Path, rounds: int, device: str) -> Metrics:
    # By its module's name, which the other process can import, and not as part of __main__.
    from bench.command_line import read_and_fit

    parts, error = run_in_process(partial(read_and_fit, path, rounds, device), {})
    if error:
        raise RuntimeError(error)
    return parts


def time_command(*arguments: object) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "gpuboost", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.command_line", description=__doc__)
    parser.add_argument("--megabytes", type=positive, default=1000, help="(default: 1000)")
    parser.add_argument("--rounds", type=positive, default=500, help="(default: 500)")
    parser.add_argument("--repeats", type=positive, default=3, help="(default: 3)")
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder, "data.csv"), Path(folder, "small.csv")
        n_rows = write_csv(path, given.megabytes * 10**6)
        write_csv(small, 1)
        flags = ["--target", "label", "--output", Path(folder, "model"), "--no-verbose"]
        flags += ["--device", given.device, "--n-estimators", given.rounds]
        time_command("train", small, *flags)  # fills the kernel caches
        runs = [
            time_parts(path, given.rounds, given.device)
            | {"command": time_command("train", path, *flags), "start": time_command("--version")}
            for _ in range(given.repeats)
        ]
        size = path.stat().st_size
    read, fit, command, start = (
        statistics.median(run[part] for run in runs) for part in ("read", "fit", "command", "start")
    )
    print(f"{hardware.cpu_name()}, {hardware.usable_cores()} cores, on {runs[0]['device']}")
    print(f"{size / 10**6:,.0f} MB, {n_rows:,} rows, {given.rounds} rounds, median of {len(runs)}")
    print(f"reader {read:.2f} s, fit {fit:.2f} s, command {command:.2f} s ({start:.2f} s to start)")
    added, after_start = ((its / (read + fit) - 1) for its in (command, command - start))
    print(f"It adds {added:.1%}, or {after_start:.1%} once started. The goal is under {GOAL:.0%}.")


if __name__ == "__main__":
    main()
