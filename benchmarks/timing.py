"""Timing commands and functions, and printing what was measured."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "benchmarks" / "work"


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # at the peak

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def command(*arguments: object, repeats: int = 1) -> Cost:
    """The median cost of `python *arguments`, start to exit. Its output goes to a log file."""
    WORK.mkdir(exist_ok=True)
    # Through a small process, since Linux counts a parent's peak memory as its child's too.
    line = [sys.executable, __file__, *map(str, arguments)]
    costs = [map(float, subprocess.check_output(line).split()) for _ in range(repeats)]
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def _measure(arguments: list[str]) -> Cost:
    with (WORK / "commands.log").open("a") as log:
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"python {' '.join(arguments)} failed; see {log.name}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 2**20)


def call[T](function: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def run_named(*parts: Callable[[], None]) -> None:
    """Run a suite's parts: those named on the command line, or all."""
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{part.__name__}: {part.__doc__}", flush=True)
            part()


if __name__ == "__main__":
    print(*_measure(sys.argv[1:]))
