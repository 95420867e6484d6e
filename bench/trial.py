"""One library on one case: its tables, its fits and the measurements taken of them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from statistics import median

from bench.data import HELD_OUT_SEED, TRAINING_SEED, Table
from bench.devices import to_host
from bench.equal_loss import rounds_to_reach
from bench.inputs import case_table, in_form
from bench.libraries import Library, Model
from bench.losses import mean_loss
from bench.memory import peak_memory
from bench.records import Case, Form, Measure, Metrics, Watch
from bench.timing import time_calls

WARM_UP_ROWS, WARM_UP_ROUNDS = 2_000, 5


class Trial:
    def __init__(self, library: Library) -> None:
        self.library, self.case = library, library.case
        self.fit_samples: dict[int, list[float]] = {}
        self.fitted: Model | None = None

    def table(self, case: Case, seed: int) -> Table:
        table = in_form(case_table(case, seed), case.form)
        if case.form in (Form.FASTEST, Form.BINNED):
            return Table(self.library.arrange(table.X), table.y)
        return table

    @cached_property
    def training(self) -> Table:
        table = self.table(self.case, TRAINING_SEED)
        return Table(self.library.binned(table), None) if self.library.is_given_bins else table

    @cached_property
    def held_out(self) -> Table:
        return self.table(self.case, HELD_OUT_SEED)

    @property
    def watched(self) -> Table | None:
        return None if self.case.watch is Watch.NOTHING else self.held_out

    def fit_model(self, rounds: int) -> Model:
        """Keeps the first model of the case's rounds, so that no fit is made only to be scored."""
        model = self.library.fit(self.training, rounds, self.watched)
        if rounds == self.case.rounds and self.fitted is None:
            self.fitted = model
        return model

    @property
    def model(self) -> Model:
        if self.fitted is None and self.library.is_untuned:
            self.time_fits(self.case.rounds)  # This very fit is its time to equal loss.
        return self.fit_model(self.case.rounds) if self.fitted is None else self.fitted

    def warm_up(self) -> None:
        """A few rounds on the very table: which kernels are compiled depends on its shape."""
        table = self.training
        if Measure.MEMORY in self.case.measures:
            # What a library's own pool kept of a full-size fit would hide from peak memory.
            table = self.table(replace(self.case, rows=WARM_UP_ROWS), TRAINING_SEED)
        self.check_device(self.library.fit(table, WARM_UP_ROUNDS, self.watched))

    def check_device(self, model: Model) -> None:
        device_used = self.library.device_used(model)
        if not device_used.startswith(self.case.device):
            raise RuntimeError(f"Asked for {self.case.device}, but it trained on {device_used}")

    def memory(self) -> Metrics:
        """Of an untimed fit, since sampling a GPU takes a second CUDA context."""
        with peak_memory(self.case.device) as peaks:
            self.fit_model(self.case.rounds)
        return peaks

    def held_out_loss(self, model: Model) -> float:
        # On the host, where no loss has kernels to compile.
        scores = to_host(self.library.raw_scores(model, self.held_out.X))
        return mean_loss(self.case.task, scores, to_host(self.held_out.y), "cpu")

    def time_fits(self, rounds: int) -> list[float]:
        if rounds not in self.fit_samples:
            self.fit_samples[rounds] = time_calls(
                lambda: self.fit_model(rounds), self.case.device, self.case.repeats
            )
        return self.fit_samples[rounds]

    def fit_seconds(self, rounds: int) -> float:
        return median(self.time_fits(rounds))

    def fit(self) -> Metrics:
        rounds = self.case.rounds
        return {
            "fit_seconds": self.fit_seconds(rounds),
            "fit_samples": self.time_fits(rounds),
            "row_rounds_per_second": self.case.rows * rounds / self.fit_seconds(rounds),
        }

    def equal_loss(self, target_loss: float) -> Metrics:
        case, lowest_loss = self.case, math.inf

        def loss_curve(rounds: int) -> Iterator[float]:
            nonlocal lowest_loss
            model = self.model if rounds == case.rounds else self.fit_model(rounds)
            for scores in self.library.staged_raw_scores(model, self.held_out.X):
                loss = mean_loss(case.task, scores, self.held_out.y, case.device)
                lowest_loss = min(lowest_loss, loss)
                yield loss

        if self.library.is_untuned:
            # It chooses its own rounds, so the user waits for the whole fit.
            rounds, samples = self.model.n_trees_, self.time_fits(case.rounds)
        elif rounds := rounds_to_reach(target_loss, loss_curve, case.rounds, case.max_rounds):
            samples = self.time_fits(rounds)
        else:
            return {"target_loss": target_loss, "lowest_loss": lowest_loss}
        return {
            "target_loss": target_loss,
            "equal_loss_rounds": rounds,
            "equal_loss_seconds": median(samples),
            "equal_loss_samples": samples,
        }
