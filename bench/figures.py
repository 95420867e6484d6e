"""The figures that reports show, and how each is written."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.serving import SMALL_BATCH_ROWS


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB"


@dataclass(frozen=True)
class Figure:
    metric: str
    heading: str
    render: Callable[[float], str] = duration
    is_compared: bool = True
    aside: "Figure | None" = None  # shown after it, in brackets

    @property
    def title(self) -> str:
        return f"{self.heading} ({self.aside.heading})" if self.aside else self.heading


LOSS = Figure("loss", "held-out loss", "{:.4f}".format)
EQUAL_LOSS = Figure(
    "equal_loss_seconds",
    "Time to equal loss",
    aside=Figure("equal_loss_rounds", "rounds", "{:,}".format),
)
OPERATION = Figure("seconds", "Time", aside=Figure("loss", "held-out loss", "{:.5g}".format))
FIGURES = (
    OPERATION,
    Figure("fit_seconds", "Whole fit", aside=LOSS),
    EQUAL_LOSS,
    Figure("row_seconds", "One array row"),
    Figure("row_label_seconds", "One array row, `predict`"),
    Figure("bare_row_seconds", "One array row, against a bare `Booster`"),
    Figure("dict_seconds", "One dict, against an array row"),
    Figure("frame_seconds", "One-row frame"),
    Figure("small_batch_seconds", f"{SMALL_BATCH_ROWS:,} rows"),
    Figure("large_batch_seconds", "Large batch"),
    Figure("binning_seconds", "Frame to bins"),
    Figure("peak_host_bytes", "Peak host memory", mebibytes, is_compared=False),
    Figure("peak_device_bytes", "Peak GPU memory", mebibytes, is_compared=False),
    Figure("cold_seconds", "Empty caches", is_compared=False),
    Figure(
        "warm_seconds",
        "Warm caches",
        is_compared=False,
        aside=Figure("warm_import_seconds", "import"),
    ),
)
