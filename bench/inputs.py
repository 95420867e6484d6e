"""A case's tables, in the form that it asks for."""

from functools import lru_cache
from pathlib import Path

from bench.data import TRAINING_SEED, Table, make_categories, make_one_hot, make_table
from bench.devices import array_module, to_host
from bench.records import Case, Form, Source, Task

MISSING_SHARE = 0.2
KEPT_TABLES = 4  # Neighbouring cases share theirs, and the largest take gigabytes.


def case_table(case: Case, seed: int) -> Table:
    """The rows to train on for `TRAINING_SEED`, and else the held-out ones."""
    is_training = seed == TRAINING_SEED
    if case.source is Source.REAL:
        from bench.real_cache import split_table  # Only these cases need pandas.

        training, held_out = split_table(case.real_table, Path(case.data_folder), case.device)
        return Table(*(part[: case.rows or None] for part in training)) if is_training else held_out
    rows = case.rows if is_training else case.held_out_rows
    return synthetic(case.source, rows, case.features, seed, case.device, case.task, case.classes)


@lru_cache(KEPT_TABLES)
def synthetic(
    source: Source, rows: int, features: int, seed: int, device: str, task: Task, classes: int
) -> Table:
    if source is Source.ONE_HOT:
        return make_one_hot(rows, features, seed)
    if source is Source.CATEGORIES:
        return make_categories(rows, features, seed)
    if device == "cuda":
        # Tables are allocated outside the pool, which may hold all that a large fit has freed.
        array_module(device).get_default_memory_pool().free_all_blocks()
    missing_share = MISSING_SHARE if source is Source.GAPS else 0.0
    return make_table(rows, features, seed, device, task, classes, missing_share)


def in_form(table: Table, form: Form) -> Table:
    """A file's form is the pandas frame that it is written from."""
    if form in (Form.FASTEST, Form.BINNED):
        return table
    if form is Form.NUMPY:
        return Table(*map(to_host, table))
    if form is Form.POLARS:
        from polars import DataFrame
    else:
        from pandas import DataFrame
    columns = to_host(table.X.T.copy())
    frame = DataFrame({f"x{position}": values for position, values in enumerate(columns)})
    return Table(frame, to_host(table.y))
