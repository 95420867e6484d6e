"""Measures one metric on one evaluation set after each round."""

from collections.abc import Sequence

import numpy as np
import nvtx

from gpuboost.backend import Array, Backend
from gpuboost.data.batches import Batches, pieces_of
from gpuboost.data.frames import Frame
from gpuboost.data.rows import Rows
from gpuboost.kernels.layout import carve
from gpuboost.kernels.protocol import sum_over_workers
from gpuboost.metrics.base import Metric
from gpuboost.model.model import Model
from gpuboost.model.prediction import Predictor
from gpuboost.sums import decode_sum, total_weight
from gpuboost.training.journal import Journal
from gpuboost.training.preparation import Examples, find_queries


class Gauge:
    """A mean is summed on the device, and the host decodes it when it next looks."""

    def __init__(
        self, backend: Backend, metric: Metric, rows: Rows, scores: Array, capacity: int
    ) -> None:
        self.metric, self._backend, self._scores = metric, backend, scores
        self._measure = metric.bind(backend, rows)
        self._values: list[float] = []
        self._row_weight = total_weight(backend, rows.weight, rows.n_rows)
        self._n_series = n_outputs = len(scores)
        layout = np.dtype(
            [("largest", np.int64, (n_outputs,)), ("totals", np.int64, (n_outputs, 2))]
        )
        self._record, self._sum = carve(backend.xp, layout)
        self._journal = Journal(backend, self._record, layout, capacity)

    @nvtx.annotate("metrics", domain="gpuboost")
    def measure(self) -> None:
        result = self._measure(self._scores)
        if self.metric.finish is None:
            self._values.append(result)
            return
        self._n_series = len(result)
        largest, totals = (self._sum[name][: len(result)] for name in ("largest", "totals"))
        self._record.fill(0)
        sum_over_workers(self._backend, result, largest, totals)
        self._journal.append()

    def drain(self) -> list[float]:
        """The metric for each round since the last call."""
        if self.metric.finish is None:
            values, self._values = self._values, []
            return values
        return [float(self.metric.finish(self._means(record))) for record in self._journal.drain()]

    def _means(self, record: np.void) -> np.ndarray:
        parts = zip(record["largest"][: self._n_series], record["totals"], strict=False)
        sums = [decode_sum(largest, *limbs) for largest, limbs in parts]
        return np.array(sums) / self._row_weight


def measure_stages(
    backend: Backend,
    model: Model,
    frame: Frame | Batches,
    examples: Examples,
    rows: np.ndarray | None,
    metrics: Sequence[Metric],
) -> dict[str, list[float]]:
    """Each metric after each tree of a finished model. `examples` are those `rows` of `frame`."""
    xp = backend.xp
    queries = None if examples.query is None else find_queries(backend, examples.query)
    measured = Rows(
        None, examples.target, examples.weight, queries=queries, share=examples.binned.share
    )
    scores, chosen = (
        xp.empty((len(model.forest.base_scores), measured.n_rows)),
        None if rows is None else xp.asarray(rows),
    )
    gauges = [Gauge(backend, metric, measured, scores, model.forest.n_trees) for metric in metrics]
    # A predictor of its own, so that the model keeps none of this fit's memory.
    predictor = Predictor(model.forest)
    tables = (model.read(backend, piece.frame) for piece in pieces_of(frame, None))
    by_piece = [predictor.predict_stages(backend, table) for table in tables]
    for _ in range(model.forest.n_trees):
        parts = [next(stages) for stages in by_piece] or [scores]
        stage = parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)
        scores[...] = stage if chosen is None else stage.take(chosen, axis=1)
        if examples.offset is not None:
            scores += examples.offset
        for gauge in gauges:
            gauge.measure()
    return {gauge.metric.name: gauge.drain() for gauge in gauges}
