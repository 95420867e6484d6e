"""A CSV, TSV or Parquet file as Arrow tables."""

import functools
import glob
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpuboost.cli.spelling import Spelling

BATCH_CELLS = 2_000_000
SAMPLED_ROWS = 2048
NUMBER_TYPES = {"BIGINT": pa.int64(), "DOUBLE": pa.float64()}
STREAMING_MEMORY = "512MB"
LENIENT = {"strict_mode": False, "null_padding": True, "parallel": False}
"""Padding in parallel would refuse line breaks inside quotes."""
CURES = {
    "unicode|encod": "It is in another encoding. Pass --encoding latin-1 or --encoding utf-16.",
    "sniffing|state machine": "Its rows differ in length or line ends, or a quote is not closed. "
    "Pass --delimiter, --skip-rows or --lenient.",
    "Number of Columns|unterminated": "Correct that line, or pass --lenient.",
}
"""For DuckDB's complaints, whose own advice names options that this command does not have."""


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def connect(**settings: str) -> duckdb.DuckDBPyConnection:
    """A database that downloads nothing, writes nothing and ignores the machine's time zone."""
    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": "", **settings}
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


def read_table(path: Path, spelling: Spelling) -> pa.Table:
    """The whole file. A CSV's plain numbers are typed, and all else is left as text."""
    with _opening(path):
        if is_parquet(path):
            return _named_columns(pq.ParquetFile(path).read())
        # Dates are no candidate, since DuckDB would guess the order of day and month in silence.
        candidates = ["BIGINT", "DOUBLE"] if spelling.has_plain_numbers else []
        read = functools.partial(
            _read_csv,
            connect(),
            path,
            spelling,
            auto_type_candidates=[*candidates, "VARCHAR"],
            nullstr=["", *spelling.missing],
        )
        table = _read_as_sampled(read)
        # Judging types on every row takes several times as long, and only one thread.
        return _named_columns(pa.table(read(sample_size=-1)) if table is None else table)


def _read_as_sampled(read: Callable[..., duckdb.DuckDBPyRelation]) -> pa.Table | None:
    """The table in the types of its first rows, or None if a later row does not fit them.

    Arrow parses the numbers, as DuckDB would round a late 1.5 to an integer, and take 1_0 for 10.
    """
    try:
        types = [NUMBER_TYPES.get(str(kind)) for kind in read(sample_size=SAMPLED_ROWS).types]
        text = read(sample_size=SAMPLED_ROWS, all_varchar=True)
        with ThreadPoolExecutor() as pool:
            batches = [
                pa.record_batch([*pool.map(_parse, its.columns, types)], its.column_names)
                for its in text.to_arrow_reader(_rows_per_batch(len(types)))
            ]
        table = pa.Table.from_batches(batches)
    except (duckdb.Error, OSError, ValueError):
        return None
    unseen = [its for its in table.columns if its[:SAMPLED_ROWS].null_count == SAMPLED_ROWS]
    return table if all(its.null_count == len(table) for its in unseen) else None


def _parse(text: pa.Array, number_type: pa.DataType | None) -> pa.Array:
    if number_type is None:
        return text
    numbers = text.cast(number_type)
    is_padded = pc.and_(pc.starts_with(text, "0"), pc.greater_equal(numbers, 1))
    if pc.any(pc.or_(is_padded, pc.starts_with(text, "00"))).as_py():
        raise ValueError("A leading zero may be part of a code.")
    return numbers


def read_batches(path: Path, spelling: Spelling) -> Iterator[pa.Table]:
    """The file in bounded pieces, at least one. A CSV's columns are all text."""
    with _opening(path):
        if is_parquet(path):
            file = pq.ParquetFile(path, pre_buffer=False)
            schema = file.schema_arrow
            batches = file.iter_batches(_rows_per_batch(len(schema)))
        else:
            database = connect(memory_limit=STREAMING_MEMORY, threads="2")
            csv = _read_csv(database, path, spelling, all_varchar=True)
            batches = csv.to_arrow_reader(_rows_per_batch(len(csv.columns)))
            schema = batches.schema
        tables = (pa.Table.from_batches([batch]) for batch in batches)
        yield _named_columns(next(tables, schema.empty_table()))
        yield from map(_named_columns, tables)


def _rows_per_batch(n_columns: int) -> int:
    return max(1, BATCH_CELLS // max(1, n_columns))


def _read_csv(
    database: duckdb.DuckDBPyConnection, path: Path, spelling: Spelling, **typing: Any
) -> duckdb.DuckDBPyRelation:
    options = {
        "hive_partitioning": False,  # or a folder named year=2024 would add a column
        "comment": "",  # or rows that start with # would vanish
        "quote": '"',
        "delim": spelling.delimiter,
        "encoding": spelling.encoding,
        "header": spelling.header,
        # Without a header to check, rows that DuckDB took for a title would be lost unnoticed.
        "skip": spelling.skip_rows if spelling.header else spelling.skip_rows or 0,
        **(LENIENT if spelling.lenient else {}),
        **typing,
    }
    listed = ", ".join(f"{key} = {literal(its)}" for key, its in options.items() if its is not None)
    pattern = glob.escape(str(path.absolute()))  # or a[1].csv would read a1.csv
    # As SQL, since the Python method of this name refuses every encoding but UTF-8.
    return database.sql(f"FROM read_csv({literal(pattern)}, {listed})")


def literal(value: str | int | list[str]) -> str:
    """The value in SQL."""
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


def _named_columns(table: pa.Table) -> pa.Table:
    """Without the row numbers that pandas stores in Parquet."""
    names = enumerate(table.column_names)
    return table.select([k for k, name in names if not name.startswith("__index_level_")])


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Name a CSV, TSV or Parquet file.")
    if path.stat().st_size == 0:
        raise ValueError(f"{path} is empty.")
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise ValueError(f"{path} is a workbook. Save its sheet as CSV.")
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise ValueError(f"Cannot read {path}: {_condense(str(error))}") from error


def _condense(complaint: str) -> str:
    facts = re.split(r"Possible|The search space|\n\n", complaint)[0]
    cure = next((its for cause, its in CURES.items() if re.search(cause, facts)), None)
    if cure is None:
        return facts.strip()
    line = re.search(r"on Line: (\d+)", facts)
    counts = re.search(r"Number of Columns: (\d+) Found: (\d+)", facts)
    detail = f" has {counts[2]} fields, not {counts[1]}" if counts else " is not valid"
    return f"line {line[1]}{detail}. {cure}" if line else cure


def find_column(names: Sequence[str], wanted: str, role: str) -> str:
    """The file's name for a column. Letter case and padding matter only to tell two apart."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    listed = ", ".join(repr(name[:60]) for name in names[:12]) + (", ..." if names[12:] else "")
    raise ValueError(
        f"There is no column {wanted!r} ({role}). The file has {listed}. If that is not its "
        "header, pass --skip-rows N for a title above it, --lenient for rows of uneven length, "
        "or --delimiter."
    )
