"""Parses the command line, and turns every expected failure into one line."""

import argparse
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import pyarrow as pa

from gpuboost import GPUUnavailableError, __version__
from gpuboost.cli import info, predict, train
from gpuboost.cli.flags import in_flag_terms

COMMANDS = {"train": train, "predict": predict, "info": info}
EXPECTED = (GPUUnavailableError, MemoryError, OSError, TypeError, ValueError, pa.ArrowException)
FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say("error", f"{message}. See {self.prog} --help.")
        raise SystemExit(MISUSED)


def make_parser() -> Parser:
    parser = Parser(prog="gpuboost", description="Gradient-boosted trees, GPU first.")
    parser.add_argument("--version", action="version", version=f"gpuboost {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        # An abbreviation in a user's script would break when a later flag shares its start.
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = make_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            COMMANDS[arguments.command].run(arguments)
            sys.stdout.flush()
    except BrokenPipeError:
        return PIPE_CLOSED
    except KeyboardInterrupt:
        _say("error", "Interrupted. No file was changed.")
        return INTERRUPTED
    except EXPECTED as error:
        _say("error", in_flag_terms(str(error) or type(error).__name__))
        return FAILED
    return 0


def run() -> NoReturn:
    """The console script."""
    # `docker stop` sends SIGTERM, which would otherwise leave a half-written draft behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    gc.freeze()  # modules last until exit, and searching them for cycles takes half a second
    status = main()
    gc.freeze()
    if status == PIPE_CLOSED:  # or Python's last flush would complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    raise SystemExit(status)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", in_flag_terms(str(message)))


def _say(level: str, message: str) -> None:
    print(f"gpuboost: {level}: {' '.join(message.splitlines())}", file=sys.stderr)
