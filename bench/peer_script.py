"""The script that a peer's user writes in place of `gpuboost train`, and the file that it reads."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench.data import Table
from bench.records import Case, Form, Metrics

TARGET = "label"


def write_file(table: Table, path: Path, form: Form) -> None:
    """The table's `X` is a pandas frame."""
    import pyarrow.csv
    import pyarrow.parquet

    columns = pyarrow.table(table.X.assign(**{TARGET: table.y.astype(int)}))
    write = pyarrow.csv.write_csv if form is Form.CSV else pyarrow.parquet.write_table
    write(columns, path)


def read_fit_and_save(
    make_library: Callable[[Case], Any], case: Case, data: Path, rounds: int, output: Path
) -> Iterator[Metrics]:
    if case.form is Form.CSV:
        from pyarrow.csv import read_csv as read
    else:
        from pyarrow.parquet import read_table as read

    library, frame = make_library(case), read(data).to_pandas()
    y = frame.pop(TARGET).to_numpy("float32")
    library.save(library.fit(Table(frame, y), rounds), output)
    yield {}
