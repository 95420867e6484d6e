"""What is measured, and what came of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar

Metrics = dict[str, Any]
Key = TypeVar("Key")

SUBJECT = "gpuboost"


class MissingDataError(Exception):
    """A data set is not on this machine."""


class Measure(StrEnum):
    OPERATION = "operation"  # One time, of the case's operation.
    MEMORY = "memory"
    FIT = "fit"
    EQUAL_LOSS = "equal_loss"
    SERVING = "serving"
    STARTUP = "startup"
    BINNING = "binning"


class Operation(StrEnum):
    FIT = "fit"
    CROSS_VALIDATE = "cross_validate"
    PREDICT = "predict"
    EXPLAIN = "explain"
    SAVE = "save"
    LOAD = "load"
    COMMAND = "command"


class Source(StrEnum):
    DENSE = "dense"
    GAPS = "gaps"
    CATEGORIES = "categories"
    ONE_HOT = "one_hot"
    REAL = "real"


class Form(StrEnum):
    """How a library is handed its table."""

    FASTEST = "fastest"  # In its best layout, and on the device unless a frame or sparse.
    NUMPY = "numpy"
    PANDAS = "pandas"
    POLARS = "polars"
    BINNED = "binned"
    CSV = "csv"
    PARQUET = "parquet"


class Scope(StrEnum):
    """What a sample of columns is drawn for."""

    TREE = "tree"
    LEVEL = "level"
    NODE = "node"


class Constraint(StrEnum):
    NONE = "none"
    MONOTONE = "monotone"
    INTERACTION = "interaction"


class Watch(StrEnum):
    """The metric of early stopping."""

    NOTHING = "nothing"
    LOSS = "loss"
    AUC = "auc"


class Task(StrEnum):
    """The regression tasks are spelled as gpuboost's objectives."""

    BINARY = "binary"
    MULTICLASS = "multiclass"
    RANKING = "ranking"
    SQUARED_ERROR = "squared_error"
    ABSOLUTE_ERROR = "absolute_error"
    HUBER = "huber"
    QUANTILE = "quantile"
    POISSON = "poisson"
    GAMMA = "gamma"
    TWEEDIE = "tweedie"


class Policy(StrEnum):
    NATIVE = "native"  # Oblivious for gpuboost and CatBoost, depth-wise for the others.
    DEPTHWISE = "depthwise"
    LEAFWISE = "leafwise"


class Sampling(StrEnum):
    UNIFORM = "uniform"
    GOSS = "goss"
    MVS = "mvs"


class Status(StrEnum):
    OK = "ok"
    FAILED = "failed"
    MISSING = "missing"
    LEFT_OUT = "left out"


@dataclass(frozen=True, kw_only=True)
class Case:
    """One data set and one group of settings, the same for every library."""

    suite: str
    group: str = ""
    variant: str = ""
    measures: tuple[Measure, ...]
    operation: Operation = Operation.FIT
    peers: tuple[str, ...] | None = None  # unless the user names libraries; `None` is all of them
    reference: str = "xgboost"  # Its held-out loss is the target of time to equal loss.
    device: str
    threads: int
    repeats: int
    rows: int  # For a real table it is a cap, and 0 is none.
    features: int
    depth: int | None  # `None` is no cap.
    rounds: int
    max_rounds: int
    held_out_rows: int = 100_000
    source: Source = Source.DENSE
    real_table: str = ""
    data_folder: str = ""
    form: Form = Form.FASTEST
    task: Task = Task.BINARY
    classes: int = 2
    policy: Policy = Policy.NATIVE
    leaves: int | None = None
    sampling: Sampling = Sampling.UNIFORM
    row_share: float = 1.0
    column_share: float = 1.0
    column_scope: Scope = Scope.TREE
    constraint: Constraint = Constraint.NONE
    watch: Watch = Watch.NOTHING
    learning_rate: float = 0.1
    max_bin: int = 256
    reg_lambda: float = 1.0
    min_child_weight: float = 1.0
    untuned: bool = False  # gpuboost is given none of these settings.

    @property
    def setting_parts(self) -> list[str]:
        parts = [
            self.rows and f"{self.rows:,} × {self.features:,}",
            self.depth and not self.untuned and f"depth {self.depth}",
            self.leaves and f"{self.leaves} leaves",
            self.rounds and not self.untuned and f"{self.rounds:,} rounds",
            self.operation in (Operation.PREDICT, Operation.EXPLAIN)
            and f"batch of {self.held_out_rows:,}",
            Measure.SERVING in self.measures and f"large batch of {self.held_out_rows:,}",
        ]
        return [part for part in parts if part]

    @property
    def label_parts(self) -> list[str]:
        return [*filter(None, [self.group, self.variant]), *self.setting_parts]

    @property
    def identity(self) -> tuple[str, str, str]:
        """What makes the cases of two runs the same one."""
        return self.device, self.suite, self.label

    @property
    def label(self) -> str:
        return ", ".join(self.label_parts)


@dataclass(frozen=True)
class Result:
    """One library's figures on one case. A failure keeps the figures taken before it."""

    case: Case
    library: str
    metrics: Metrics = field(default_factory=dict)
    status: Status = Status.OK
    error: str = ""


def grouped(results: Iterable[Result], key: Callable[[Result], Key]) -> dict[Key, list[Result]]:
    groups: dict[Key, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups
