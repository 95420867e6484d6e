"""Held-out loss at default settings on real tables, beside XGBoost, LightGBM and CatBoost.

python -m bench.accuracy
"""

import argparse
import os
import time
from collections.abc import Sequence
from importlib import import_module
from statistics import fmean, geometric_mean
from typing import Any

import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from bench.libraries.catboost import name_missing_levels
from bench.real_tables import TABLES, Data, Table, Task

PREFIXES = {"gpuboost": "GPUBoost", "xgboost": "XGB", "lightgbm": "LGBM", "catboost": "CatBoost"}
PEERS = tuple(PREFIXES)[1:]
SMALL_ROWS = 20_000
"""Smaller tables are averaged over three splits."""


def default_estimator(library: str, task: Task, X: pd.DataFrame, seed: int, threads: int) -> Any:
    options = {
        "gpuboost": {"n_jobs": threads, "device": "cpu", "verbose": False},
        "xgboost": {"n_jobs": threads, "enable_categorical": True},
        "lightgbm": {"n_jobs": threads, "verbose": -1},
        "catboost": {
            "thread_count": threads,
            "cat_features": list(X.select_dtypes("category")),
            "verbose": False,
            "allow_writing_files": False,
        },
    }[library]
    name = PREFIXES[library] + ("Regressor" if task == "regression" else "Classifier")
    return getattr(import_module(library), name)(random_state=seed, **options)


def measure(library: str, task: Task, data: Data, threads: int) -> tuple[float, float]:
    """The mean RMSE or log loss on a random fifth of the rows, and the mean seconds of a fit."""
    X, y = data
    if library == "catboost":
        X = name_missing_levels(X)
    losses, seconds = [], []
    for seed in range(3 if len(X) < SMALL_ROWS else 1):
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, test_size=0.2, random_state=seed, stratify=None if task == "regression" else y
        )
        model = default_estimator(library, task, X, seed, threads)
        start = time.perf_counter()
        model.fit(X_train, y_train)
        seconds.append(time.perf_counter() - start)
        if task == "regression":
            losses.append(root_mean_squared_error(y_test, model.predict(X_test)))
        else:
            losses.append(log_loss(y_test, model.predict_proba(X_test)))
    return fmean(losses), fmean(seconds)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def compare(tables: Sequence[Table], peers: Sequence[str], threads: int) -> None:
    """A peer's cell has gpuboost's loss over its own, and then its time."""
    print_row("Table", "Loss", "Fit", *peers)
    print_row(*["---"] * (3 + len(peers)))
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    for table in tables:
        data = table.load()
        loss, seconds = measure("gpuboost", table.task, data, threads)
        cells = [table.name, f"{loss:.5g}", f"{seconds:.1f} s"]
        for peer in peers:
            peer_loss, peer_seconds = measure(peer, table.task, data, threads)
            ratios[peer].append(loss / peer_loss)
            cells.append(f"{loss / peer_loss:.3f} ({peer_seconds:.1f} s)")
        print_row(*cells)
    print_row("Geometric mean", "", "", *(f"{geometric_mean(its):.3f}" for its in ratios.values()))


def main() -> None:
    names = [table.name for table in TABLES]
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=names, default=names)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="default: every core")
    given = parser.parse_args()
    compare([table for table in TABLES if table.name in given.tables], given.peers, given.threads)


if __name__ == "__main__":
    main()
