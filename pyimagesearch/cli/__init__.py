"""What only the commands need. Here: their messages and their exit status."""

import functools
import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any, TextIO

from tqdm import tqdm

from ..errors import InputError

Arguments = Sequence[str] | None


class _Outlet:
    """A stream whose reader may leave, as `head` does. The work and its files go on."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        try:
            self.stream.write(text)
            self.stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def command(main: Callable[[Arguments], int]) -> Callable[..., int]:
    """Turn bad input into one line on stderr and exit status 2, and Ctrl-C into status 130."""

    @functools.wraps(main)
    def guarded(arguments: Arguments = None) -> int:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name that it cannot show is no error
            sys.stdout.reconfigure(errors="backslashreplace")
        with redirect_stdout(_Outlet(sys.stdout)), redirect_stderr(_Outlet(sys.stderr)):
            try:
                return main(arguments)
            except (InputError, OSError) as error:
                complain(error)
                return 2
            except KeyboardInterrupt as interrupt:
                complain(str(interrupt) or "interrupted")
                return 130

    return guarded


def complain(problem: object) -> None:
    tqdm.write(f"[ERROR] {' '.join(str(problem).splitlines())}", sys.stderr)  # above any bar


def info(message: str, quiet: bool = False) -> None:
    if not quiet:
        tqdm.write(f"[INFO] {message}", sys.stdout)
