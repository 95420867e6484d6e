"""Keeps the real tables in a folder of Parquet files, for machines that lack their packages."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from bench import real_tables
from bench.data import Table
from bench.devices import array_module

TARGET = "(target)"
HELD_OUT_SHARE = 0.2
FASHION_TEST_ROWS = 10_000
BY_NAME = {table.name: table for table in (*real_tables.TABLES, real_tables.FASHION_MNIST)}


def cached(table: real_tables.Table, folder: Path) -> real_tables.Data:
    path = folder / f"{table.name}.parquet"
    if not path.exists():
        X, y = table.load()
        folder.mkdir(parents=True, exist_ok=True)
        # A process that dies while writing must not leave half a table to the next one.
        partial = path.with_suffix(".partial")
        X.assign(**{TARGET: y}).to_parquet(partial, compression="zstd", compression_level=15)
        partial.rename(path)
    frame = pd.read_parquet(path)
    y = frame.pop(TARGET).to_numpy(np.float32)
    return frame, y


@lru_cache(1)
def split_table(name: str, folder: Path, device: str) -> tuple[Table, Table]:
    """Training and held-out rows: of a frame at random, or Fashion-MNIST's own, on the device."""
    X, y = cached(BY_NAME[name], folder)
    if name == real_tables.FASHION_MNIST.name:
        xp, edge = array_module(device), -FASHION_TEST_ROWS
        X, y = xp.asarray(X.to_numpy()).astype(xp.float32, order="C"), xp.asarray(y)
        return Table(X[:edge], y[:edge]), Table(X[edge:], y[edge:])
    order = np.random.default_rng(0).permutation(len(y))
    held_out, training = np.split(order, [round(HELD_OUT_SHARE * len(y))])
    return Table(X.iloc[training], y[training]), Table(X.iloc[held_out], y[held_out])
