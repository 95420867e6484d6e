"""The threads of one call into the library. None outlives it, so nothing can break in a fork."""

import threading
from collections.abc import Callable
from typing import Any

from gpuboost.kernels.cpu import forking

MIN_NANOSECONDS_PER_SHARE = 5_000
WAKING_NANOSECONDS = 200_000
"""Workers are started or woken only once this much work has been done without them."""


class Team:
    """Callers give rough nanoseconds of work, which decide how many threads help and no result."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self._board = forking.new_board(n_threads)
        self._workers: list[threading.Thread] = []
        self._alarms: list[threading.Event] = []
        self._unaided_nanoseconds = 0.0
        self._task: Callable[[int, int], None]
        self._errors: list[BaseException] = []

    def count_shares(self, nanoseconds: float) -> int:
        # Called forty times a round, where `min` and `max` would show.
        if nanoseconds >= self.n_threads * MIN_NANOSECONDS_PER_SHARE:
            return self.n_threads
        return int(nanoseconds / MIN_NANOSECONDS_PER_SHARE) or 1

    def run(self, kernel: Callable[..., None], nanoseconds: float, *arguments: Any) -> int:
        """Run a `forking.shared` kernel in `count_shares(nanoseconds)` shares, and return that."""
        n_shares = self._gather(nanoseconds)
        kernel(self._board, n_shares, *arguments)
        return n_shares

    def run_python(self, task: Callable[[int, int], None], nanoseconds: float) -> None:
        """Call `task(share, n_shares)`. Its shares take turns at the GIL, so they must be long."""
        n_shares = self._gather(nanoseconds / 20)
        if n_shares == 1:
            task(0, 1)
            return
        self._task = task
        forking.post(self._board, n_shares, forking.PYTHON_JOB, 0)
        for share in range(n_shares):
            if forking.claim(self._board, share):
                task(share, n_shares)
                forking.finish(self._board, share)
        forking.join(self._board, n_shares)
        del self._task
        if self._errors:
            raise self._errors.pop()

    def _gather(self, nanoseconds: float) -> int:
        n_shares = self.count_shares(nanoseconds)
        if n_shares > 1:
            self._unaided_nanoseconds += nanoseconds
            if self._unaided_nanoseconds > WAKING_NANOSECONDS:
                self._unaided_nanoseconds = 0.0
                self._wake(n_shares - 1)
        return n_shares

    def _wake(self, n_workers: int) -> None:
        while len(self._workers) < n_workers:
            self._alarms.append(threading.Event())
            arguments = (self._board, len(self._alarms), self._alarms[-1])
            self._workers.append(threading.Thread(target=self._work, args=arguments, daemon=True))
            self._workers[-1].start()
        for alarm in self._alarms[:n_workers]:
            if not alarm.is_set():
                alarm.set()

    def _work(self, board: Any, share: int, alarm: threading.Event) -> None:
        while not board[forking.IS_CLOSED]:
            alarm.wait()
            while forking.serve(board, share):
                try:
                    self._task(share, int(board[forking.N_SHARES]))
                except BaseException as error:
                    self._errors.append(error)
                forking.finish(board, share)
            alarm.clear()

    def close(self) -> None:
        """Stop the workers. The team may be used again, even after an interrupted job."""
        if self._workers:
            self._board[forking.IS_CLOSED] = 1
            for alarm in self._alarms:
                alarm.set()
            for worker in self._workers:
                if worker.is_alive():
                    worker.join()
        self._board = forking.new_board(self.n_threads)
        self._workers, self._alarms, self._errors = [], [], []
