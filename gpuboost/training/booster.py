"""One run of boosting: its state on the device, and its rounds."""

import time
import weakref
from collections.abc import Callable, Sequence

import numpy as np
import nvtx

from gpuboost.backend import Array, Backend
from gpuboost.data.rows import Rows
from gpuboost.hashing import Purpose, hash_of, key_for
from gpuboost.kernels.layout import LEAFWISE, OBLIVIOUS
from gpuboost.metrics.base import Metric
from gpuboost.model.forest import Forest, join_forests
from gpuboost.objectives.base import Objective
from gpuboost.training.evaluation import Gauge
from gpuboost.training.grower import LOTTERY_LAYOUT, Grower
from gpuboost.training.journal import Journal, decode_trees, journal_capacity
from gpuboost.training.leaves import LeafFitter
from gpuboost.training.monitor import History
from gpuboost.training.preparation import Prepared
from gpuboost.training.restrictions import restrict
from gpuboost.training.settings import Settings

SECONDS_PER_LOOK = 0.2
"""How much work is queued before the host looks. Ctrl-C has to wait for it."""
ROUNDS_PER_RETRY = 8
"""How often a leaf-wise round tries one pass fewer before its first read."""


class Booster:
    def __init__(
        self,
        backend: Backend,
        settings: Settings,
        objective: Objective,
        prepared: Prepared,
        metrics: Sequence[Metric],
        base_scores: np.ndarray | None = None,
    ) -> None:
        """Without `base_scores`, it starts from the constant that minimises the loss."""
        self._backend, self._settings, self._splits = backend, settings, prepared.splits
        training, others = prepared.training, prepared.evaluation_sets
        self._base_scores = (
            objective.starting_scores(backend, training) if base_scores is None else base_scores
        )
        self.scores = [self._start_scores(rows) for rows in (training, *others)]
        """Of the training rows, then of each evaluation set."""
        self._shares = [rows.place for rows in (training, *others)]
        self._forests: list[Forest] = []
        self._undecoded: list[np.ndarray] = []
        self.n_rounds = 0

        self._derivatives = backend.xp.empty((2 * objective.n_outputs, training.n_rows))
        self._differentiate = objective.bind(backend, training)
        restrictions = restrict(self._splits, prepared.features, settings)
        self._grower = grower = Grower(
            backend,
            settings,
            self._splits.candidates,
            restrictions,
            training.bins,
            self._derivatives,
            training.place,
        )
        self._fitter = LeafFitter(
            backend, settings, objective, training, grower, self._differentiate
        )
        self._leaves = [grower.state.leaf, *(grower.add_follower(r.bins, r.moved) for r in others)]

        self._capacity = min(settings.n_rounds, journal_capacity(grower.record.nbytes))
        self._journal = Journal(backend, grower.record, grower.record_layout, self._capacity)
        self._gauges = {
            (f"validation_{number}", metric.name): Gauge(
                backend, metric, rows, scores, self._capacity
            )
            for number, (rows, scores) in enumerate(zip(others, self.scores[1:], strict=True))
            for metric in metrics
        }
        shape = grower.shape
        is_random = settings.random_strength > 0 or settings.extra_trees or shape.subsample < 1
        is_random |= shape.n_node_columns < shape.n_columns or shape.n_searched < shape.n_outputs
        self._lotteries = (
            backend.xp.empty((self._capacity, len(grower.lottery)), np.uint8) if is_random else None
        )
        self._is_capturable = all(backend.peers.gather(objective.is_capturable(training)))
        self._stages: dict[str, Callable[[], None]] = {}
        self._stride, self._n_sure_passes = 1, 0

    def _start_scores(self, rows: Rows) -> Array:
        scores = self._backend.xp.empty((len(self._base_scores), rows.n_rows))
        scores[...] = self._backend.xp.asarray(self._base_scores[:, None])
        if rows.offset is not None:
            scores += rows.offset
        return scores

    @property
    def forest(self) -> Forest:
        self._decode_trees()
        self._forests = [join_forests(self._forests)]
        return self._forests[0]

    def forget_trees(self) -> None:
        self._forests, self._undecoded = [], []

    def resume(self, forest: Forest, scores: Sequence[np.ndarray]) -> None:
        self._forests, self.n_rounds = [forest], forest.n_trees
        for own, share, saved in zip(self.scores, self._shares, scores, strict=True):
            own[...] = self._backend.xp.asarray(share.own_part(saved))

    def gather_scores(self) -> list[np.ndarray]:
        """Of all the workers' rows, so that any other set of workers can `resume` from them."""
        return [
            share.assemble(self._backend.peers, self._backend.to_host(own))
            for own, share in zip(self.scores, self._shares, strict=True)
        ]

    def advance(self, most_rounds: int) -> History:
        """Play from one round up to `most_rounds`, then look at them. Returns their metrics."""
        n_rounds = min(self._stride, most_rounds, self._capacity)
        started = time.perf_counter()
        if self._lotteries is not None:
            self._lotteries[:n_rounds] = self._draw_lotteries(n_rounds)
        uncaptured = [gauge for gauge in self._gauges.values() if not gauge.metric.is_capturable]
        for _ in range(n_rounds):
            with nvtx.annotate("round", domain="gpuboost"):
                self._play_round()
                for gauge in uncaptured:
                    gauge.measure()
            self.n_rounds += 1
        self._decode_trees()  # those of the last look, while the device is busy
        history = self._look()
        stride = max(1, int(n_rounds * SECONDS_PER_LOOK / (time.perf_counter() - started)))
        self._stride = min(self._backend.peers.gather(stride))
        return history

    def _draw_lotteries(self, n_rounds: int) -> Array:
        """As in CatBoost, the noise on split scores fades once the steps add up to log(rows)."""
        settings = self._settings
        rounds = settings.first_round + self.n_rounds + np.arange(n_rounds)
        lotteries = np.zeros(n_rounds, LOTTERY_LAYOUT)
        lotteries["draw"][:, 0] = hash_of(
            key_for(settings.seed, Purpose.ROUND), rounds.astype(np.uint64)
        )
        unlearned = self._grower.shape.n_all_rows * np.exp(-settings.learning_rate * rounds)
        lotteries["noise"][:, 0] = settings.random_strength * np.round(
            unlearned / (1 + unlearned), 3
        )
        return self._backend.xp.asarray(lotteries.view(np.uint8).reshape(n_rounds, -1))

    def _run(self, name: str, *steps: Callable[["Booster"], None]) -> None:
        """Run `steps` as one graph. They take `self` late, so that no cycle keeps memory alive."""
        if name not in self._stages:
            this = weakref.proxy(self)

            def body() -> None:
                for step in steps:
                    step(this)

            is_capturable = self._is_capturable or name == "deepen"
            self._stages[name] = self._backend.replayable(body) if is_capturable else body
        self._stages[name]()

    def _play_round(self) -> None:
        if self._settings.policy != LEAFWISE:
            self._run("round", Booster._start_tree, Booster._finish_tree)
            return
        # The number of passes is not fixed. Make as many as recent trees took before any read.
        self._run("start", Booster._start_tree)
        self._n_sure_passes -= self._n_sure_passes > 0 and self.n_rounds % ROUNDS_PER_RETRY == 0
        n_passes = 0
        while n_passes < self._n_sure_passes or not self._grower.is_finished():
            self._run("deepen", lambda booster: booster._grower.deepen())
            n_passes += 1
        self._n_sure_passes = n_passes
        self._run("finish", Booster._finish_tree)

    def _start_tree(self) -> None:
        if self._lotteries is not None:
            self._lotteries.take(self._journal.n_copies, axis=0, out=self._grower.lottery[None])
        with nvtx.annotate("gradients", domain="gpuboost"):
            self._differentiate(self.scores[0], self._derivatives)
        self._grower.start()

    def _finish_tree(self) -> None:
        self._fitter.fit(self.scores[0], self._derivatives)
        for leaf, scores in zip(self._leaves, self.scores, strict=True):
            self._grower.kernels.add_leaves(leaf, scores)
        self._journal.append()
        for gauge in self._gauges.values():
            if gauge.metric.is_capturable:
                gauge.measure()

    @nvtx.annotate("look", domain="gpuboost")
    def _look(self) -> History:
        trees = self._journal.drain()
        largest = np.ascontiguousarray(trees["largest"]).view(np.float64)
        if not (np.isfinite(largest).all() and np.isfinite(trees["leaf_values"]).all()):
            raise ValueError(
                "A gradient, Hessian or leaf value is not finite. Check what a custom objective "
                "returns, or lower learning_rate, raise reg_lambda or set max_delta_step."
            )
        self._undecoded.append(trees)
        history: History = {}
        for (set_name, metric_name), gauge in self._gauges.items():
            history.setdefault(set_name, {})[metric_name] = gauge.drain()
        return history

    def _decode_trees(self) -> None:
        is_oblivious = self._settings.policy == OBLIVIOUS
        for trees in self._undecoded:
            self._forests.append(decode_trees(trees, self._splits, self._base_scores, is_oblivious))
        self._undecoded = []
