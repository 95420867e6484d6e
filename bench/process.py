"""Runs a generator of figures in a fresh interpreter, and survives whatever happens to it."""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from bench.records import Metrics

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent

Job = Callable[[], Iterator[Metrics]]


def stream_from_process(job: Job, environment: Mapping[str, str]) -> Iterator[Metrics]:
    """What a picklable job yields, as it comes. If it fails, the last item has an "error"."""
    # A pipe of its own, because libraries write to standard output.
    reading, writing = os.pipe()
    with (
        open(reading) as lines,
        subprocess.Popen(
            [sys.executable, "-m", "bench.process", str(writing)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[writing],
            cwd=REPOSITORY_ROOT,
            env={**os.environ, **environment},
        ) as process,
    ):
        os.close(writing)
        try:
            with process.stdin:
                pickle.dump(job, process.stdin)
            metrics: Metrics = {}
            for line in lines:
                metrics = json.loads(line)
                yield metrics
            if process.wait() and "error" not in metrics:
                yield {"error": describe_exit(process.returncode)}
        finally:
            process.kill()


def run_in_process(job: Job, environment: Mapping[str, str]) -> tuple[Metrics, str]:
    """The merged figures that a job yielded, and why it failed ("" if it did not)."""
    merged: Metrics = {}
    for metrics in stream_from_process(job, environment):
        merged |= metrics
    return merged, merged.pop("error", "")


def describe_error(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def describe_exit(code: int) -> str:
    return f"killed by signal {-code}" if code < 0 else f"exit status {code}"


def run_job_from_input(descriptor: int) -> None:
    with open(descriptor, "w", buffering=1) as lines:
        try:
            for metrics in pickle.load(sys.stdin.buffer)():
                print(json.dumps(metrics), file=lines)
        except Exception as error:
            print(json.dumps({"error": describe_error(error)}), file=lines)
            raise


if __name__ == "__main__":
    run_job_from_input(int(sys.argv[1]))
