"""The lines of the sweep. Each is one operation, with one time for each library.

Sizes are set so that the sweep takes about two minutes on an H100, and twelve on two cores. Shapes
are odd on purpose: none is one that the kernels were tuned on. Lines that share a table or a model
are neighbours, as only the latest few are kept.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

from bench.cases import Options, Shape, grid
from bench.inputs import MISSING_SHARE
from bench.libraries.base import FOLDS
from bench.records import (
    Case,
    Constraint,
    Form,
    Measure,
    Operation,
    Policy,
    Sampling,
    Scope,
    Source,
    Task,
    Watch,
)

Value = TypeVar("Value")
Line = tuple[str, dict[str, Any]]  # Its name, and how it differs from the usual case.

POLICY_NAMES = {Policy.NATIVE: "oblivious", Policy.DEPTHWISE: "depth-wise"}
HOST_FORM_NAMES = {Form.NUMPY: "NumPy", Form.PANDAS: "pandas", Form.POLARS: "polars"}
REAL_TASKS = {
    "binary": Task.BINARY,
    "multiclass": Task.MULTICLASS,
    "regression": Task.SQUARED_ERROR,
}


def line(name: str, **fields: Any) -> Line:
    return name, fields


class Sweep:
    """A method for each group of lines."""

    def __init__(self, options: Options) -> None:
        self.options, self.on_gpu = options, options.device == "cuda"
        self.usual_shape = self.pick((900_000, 31), (90_000, 31))
        self.usual_rounds = self.pick(200, 100)
        self.fewer_rounds = self.pick(100, 50)  # for lines whose rounds are slow
        # Prediction time follows the number and depth of the trees, and this many rows fill them.
        self.served = {"shape": (self.pick(100_000, 50_000), 31), "rounds": self.pick(500, 100)}

    def pick(self, on_gpu: Value, on_cpu: Value) -> Value:
        return on_gpu if self.on_gpu else on_cpu

    def sizes(self) -> Iterator[Line]:
        slow = {"rounds": self.fewer_rounds}
        yield line("1,000 rows", shape=(1_000, 19))
        yield line("5 columns", shape=(self.pick(2_300_000, 330_000), 5))
        wide = {"shape": (self.pick(43_000, 3_000), 5_000), "held_out_rows": 5_000}
        yield line("5,000 columns", depth=self.pick(6, 4), **wide, **slow)
        shape = self.pick((650_000, 47), (65_000, 47))
        yield line("depth 3", shape=shape, depth=3)
        yield line("depth 10", shape=shape, depth=10, **slow)
        yield line("depth 12", shape=shape, depth=12, **slow)
        if self.on_gpu:
            yield line("30M rows", shape=(30_000_000, 21), depth=7, **slow)
            yield line("100M rows", shape=(100_000_000, 13), rounds=50)

    def policies(self) -> Iterator[Line]:
        yield line("depth-wise", policy=Policy.DEPTHWISE)
        leafwise = {"policy": Policy.LEAFWISE, "depth": None, "rounds": self.fewer_rounds}
        for leaves in (31, 255):
            yield line(f"leaf-wise {leaves}", leaves=leaves, **leafwise)

    def losses(self) -> Iterator[Line]:
        """Log loss is that of most other lines."""
        for task in Task:
            if task not in (Task.BINARY, Task.MULTICLASS, Task.RANKING):
                yield line(task.replace("_", " "), task=task)
        slow = {"rounds": self.fewer_rounds, "shape": (self.pick(450_000, 30_000), 31)}
        yield line("ranking", task=Task.RANKING, **slow)
        classes = {"task": Task.MULTICLASS, "held_out_rows": 20_000}
        yield line("10 classes", classes=10, **classes, **slow)
        shape = (self.pick(150_000, 15_000), 31)
        yield line("100 classes", classes=100, shape=shape, rounds=self.pick(20, 10), **classes)

    def inputs(self) -> Iterator[Line]:
        shape, slow = self.pick((450_000, 24), (60_000, 24)), {"rounds": self.fewer_rounds}
        yield line("categories", source=Source.CATEGORIES, shape=shape, **slow)
        yield line(f"{MISSING_SHARE:.0%} missing", source=Source.GAPS)
        # An oblivious tree learns little from one-hot columns, so its fit would be less work.
        sparse = {"source": Source.ONE_HOT, "policy": Policy.LEAFWISE, "depth": None, "leaves": 31}
        sparse |= {"shape": (self.pick(350_000, 60_000), 3_000), **slow}
        yield line("sparse CSR, fit", **sparse)
        yield line("sparse CSR, predict", operation=Operation.PREDICT, **sparse)

    def sampling(self) -> Iterator[Line]:
        shape = self.pick((170_000, 330), (17_000, 330))
        wide = {"shape": shape, "held_out_rows": 20_000, "rounds": self.fewer_rounds}
        for scope in Scope:
            # An oblivious tree has no choice to make at a node.
            policy = Policy.DEPTHWISE if scope is Scope.NODE else Policy.NATIVE
            name = f"10% of columns by {scope}"
            yield line(name, column_share=0.1, column_scope=scope, policy=policy, **wide)
        yield line("80% of rows and columns", row_share=0.8, column_share=0.8)
        for sampling in (Sampling.GOSS, Sampling.MVS):
            yield line(f"{sampling.name} of 30%", sampling=sampling, row_share=0.3)

    def constraints(self) -> Iterator[Line]:
        yield line("monotone", constraint=Constraint.MONOTONE)
        yield line("interaction", constraint=Constraint.INTERACTION)

    def evaluation(self) -> Iterator[Line]:
        held_out_rows = self.pick(100_000, 20_000)
        yield line("early stopping on log loss", watch=Watch.LOSS, held_out_rows=held_out_rows)
        yield line("early stopping on AUC", watch=Watch.AUC, held_out_rows=held_out_rows)
        folds = {"shape": (self.pick(270_000, 45_000), 31), "rounds": self.fewer_rounds}
        yield line(f"cv of {FOLDS} folds", operation=Operation.CROSS_VALIDATE, **folds)

    def prediction(self) -> Iterator[Line]:
        for policy, name in POLICY_NAMES.items():
            call = {"operation": Operation.PREDICT, "policy": policy, **self.served}
            yield line(f"{name}, one host row", held_out_rows=1, form=Form.NUMPY, **call)
            yield line(f"{name}, 10k rows", held_out_rows=10_000, **call)
            yield line(f"{name}, 1M rows", held_out_rows=1_000_000, **call)

    def models(self) -> Iterator[Line]:
        explain = {"operation": Operation.EXPLAIN, "held_out_rows": self.pick(30_000, 2_000)}
        for policy, name in POLICY_NAMES.items():
            yield line(f"SHAP, {name}", policy=policy, **explain, **self.served)
        for operation in (Operation.SAVE, Operation.LOAD):
            yield line(operation.value, operation=operation, held_out_rows=10_000, **self.served)

    def interfaces(self) -> Iterator[Line]:
        if self.on_gpu:
            yield line("CuPy, fit")
        for form, name in HOST_FORM_NAMES.items():
            yield line(f"{name}, fit", form=form)
        yield line("Dataset, refit", form=Form.BINNED)
        yield line("command line, CSV", operation=Operation.COMMAND, form=Form.CSV)
        if not self.on_gpu:  # There, three more process starts would be a tenth of the sweep.
            yield line("command line, Parquet", operation=Operation.COMMAND, form=Form.PARQUET)
        call = {"operation": Operation.PREDICT, "held_out_rows": self.pick(1_000_000, 200_000)}
        for form, name in HOST_FORM_NAMES.items():
            yield line(f"{name}, predict", form=form, **call, **self.served)

    def real(self) -> Iterator[Line]:
        from bench import real_tables  # The other suites run without pandas.

        def table_line(table: real_tables.Table, shape: Shape, rounds: int) -> Line:
            source = {"source": Source.REAL, "real_table": table.name, "shape": shape}
            task = {"task": REAL_TASKS[table.task], "classes": table.classes}
            return line(table.name, rounds=rounds, **source, **task)

        for table in real_tables.TABLES:
            rounds = self.fewer_rounds if table.task == "multiclass" else self.usual_rounds
            yield table_line(table, (0, 0), rounds)
        shape = (self.pick(60_000, 6_000), real_tables.FASHION_PIXELS)
        yield table_line(real_tables.FASHION_MNIST, shape, self.pick(100, 15))

    def cases(self, group: str, name: str, fields: dict[str, Any]) -> Iterator[Case]:
        options, fields = self.options, dict(fields)
        shape, depth = fields.pop("shape", self.usual_shape), fields.pop("depth", 6)
        rounds = fields.pop("rounds", self.usual_rounds)
        if fields.get("source") is Source.REAL:
            options = replace(options, shapes=None)
        named = {"suite": "sweep", "group": group, "variant": name, "data_folder": options.data}
        depths = [depth] if depth else None
        cases = grid(options, [shape], depths, rounds, measures=(Measure.OPERATION,), **named)
        for case in cases:
            case = replace(case, **fields)
            if options.shapes:
                case = replace(case, held_out_rows=min(case.held_out_rows, case.rows))
            yield case


GROUPS = (
    Sweep.sizes,
    Sweep.policies,
    Sweep.losses,
    Sweep.inputs,
    Sweep.sampling,
    Sweep.constraints,
    Sweep.evaluation,
    Sweep.prediction,
    Sweep.models,
    Sweep.interfaces,
    Sweep.real,
)


def sweep_cases(options: Options) -> Iterator[Case]:
    sweep = Sweep(options)
    for group in GROUPS:
        for name, fields in group(sweep):
            yield from sweep.cases(group.__name__, name, fields)
