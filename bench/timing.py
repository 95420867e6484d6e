"""Wall-clock timing that waits for the device."""

import time
from collections.abc import Callable, Sequence

from bench.devices import synchronize

# A prediction can take microseconds, where a few samples would be mostly noise.
MIN_PREDICT_SECONDS = 0.2
SHORT_CALL_SECONDS = 0.3


def fewest_calls(samples: Sequence[float]) -> int:
    """A short call is made three times whatever was asked for, or five if they fit in as long."""
    if not samples or min(samples) >= SHORT_CALL_SECONDS:
        return 1
    return 5 if sum(samples) < SHORT_CALL_SECONDS else 3


def time_calls(
    work: Callable[[], object], device: str, repeats: int, min_total_seconds: float = 0.0
) -> list[float]:
    """Seconds of each call: `repeats` of them, and more until they fill `min_total_seconds`."""
    samples: list[float] = []
    total_seconds = 0.0
    while total_seconds < min_total_seconds or len(samples) < max(repeats, fewest_calls(samples)):
        synchronize(device)
        start = time.perf_counter()
        result = work()
        synchronize(device)
        samples.append(time.perf_counter() - start)
        total_seconds += samples[-1]
        del result  # Freed here, so that no call is charged for the one before it.
    return samples
