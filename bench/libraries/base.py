"""What the benchmark asks of a library."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from bench.data import Table
from bench.devices import Array, array_module
from bench.peer_script import read_fit_and_save
from bench.process import run_in_process
from bench.records import Case, Constraint, Form, Task
from bench.targets import query_ids

Model = Any
Parameters = dict[str, Any]
Predict = Callable[[Any], Array]

FOLDS = 5
INTERACTION_GROUP_COLUMNS = 7


class Library(ABC):
    """Imports its package only when built, so that a process holds one library's runtime."""

    name: ClassVar[str]
    devices: ClassVar[tuple[str, ...]] = ("cpu", "cuda")
    model_file: ClassVar[str] = "model"  # The suffix chooses the format in some libraries.
    compiles_kernels: ClassVar[bool] = False

    def __init__(self, case: Case) -> None:
        self.case = case
        self.package = importlib.import_module(self.name)

    @staticmethod
    def lacks(case: Case) -> str:
        """The feature that the case needs and the library does not have, if any."""
        return ""

    @property
    def is_untuned(self) -> bool:
        """Whether it chooses its own settings, rounds included."""
        return False

    def arrange(self, X: Array) -> Array:
        """Converts to the library's fastest memory layout. This is never timed."""
        return X

    def query_ids(self, table: Table) -> Array | None:
        if self.case.task is not Task.RANKING:
            return None
        return query_ids(array_module(self.case.device), len(table.y))

    def device_used(self, model: Model) -> str:
        """Where the fit ran. Libraries that can fall back to the CPU override this."""
        return self.case.device

    def constraints(self) -> Parameters:
        """Every third column increases, or neighbouring columns make groups."""
        columns, size = list(range(self.case.features)), INTERACTION_GROUP_COLUMNS
        match self.case.constraint:
            case Constraint.MONOTONE:
                return {"monotone_constraints": [int(column % 3 == 0) for column in columns]}
            case Constraint.INTERACTION:
                groups = [columns[first : first + size] for first in columns[::size]]
                return {"interaction_constraints": groups}
        return {}

    @property
    def is_given_bins(self) -> bool:
        """Whether the `X` to fit is what `binned` returned."""
        return self.case.form is Form.BINNED

    def predictors(self, model: Model, X: Array) -> list[Predict]:
        """The ways to raw scores that could be its fastest for these rows."""
        return [partial(self.raw_scores, model)]

    def run_command(self, data: Path, rounds: int, output: Path) -> None:
        """Reads a file, fits and saves, all in a new process."""
        job = partial(read_fit_and_save, type(self), self.case, data, rounds, output)
        if error := run_in_process(job, {})[1]:
            raise RuntimeError(error)

    def bind(self, method: Predict) -> Predict:
        """Holds a prediction method to the case's threads, if its estimator does not."""
        return method

    def bare_predict(self, classifier: Model) -> Predict | None:
        """A quicker way to predict one row, beneath the scikit-learn estimator."""
        return None

    @abstractmethod
    def binned(self, table: Table) -> object:
        """Turns a raw table into the library's reusable binned form."""

    @abstractmethod
    def cross_validate(self, table: Table, rounds: int) -> float:
        """Scores `FOLDS` folds in every round, and returns their mean log loss after the last."""

    @abstractmethod
    def load(self, path: Path) -> Model: ...

    def save(self, model: Model, path: Path) -> None:
        model.save_model(str(path))

    @abstractmethod
    def fit(self, table: Table, rounds: int, watched: Table | None = None) -> Model:
        """Bins the raw table and trains on it.

        Early stopping scores `watched` in every round, with too much patience ever to fire.
        """

    @abstractmethod
    def fit_classifier(self, table: Table, rounds: int) -> Model:
        """The same fit through the library's scikit-learn estimator."""

    @abstractmethod
    def raw_scores(self, model: Model, X: Array) -> Array: ...

    @abstractmethod
    def staged_raw_scores(self, model: Model, X: Array) -> Iterator[Array]:
        """Yields the raw scores after each round."""

    @abstractmethod
    def shap_values(self, model: Model, X: Array) -> Array:
        """(rows, columns + 1), from raw rows."""
