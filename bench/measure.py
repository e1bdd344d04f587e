"""What the groups of benchmarks share: running a program, taking medians and printing a line."""

from __future__ import annotations

import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import support
from support import Word

Measure = Callable[[], float]

#: Two ranks, of which only the second works, so that every task crosses MPI.
ACROSS: dict[str, Any] = {"ranks": 2, "env": {"DROVER_ROOT_WORKS": 0}}
LIMIT = 900.0


def numbers(program: str | Path, *args: Word, **options: Any) -> list[float]:
    """Runs a program that prints numbers."""
    return [float(word) for word in support.run(program, *args, timeout=LIMIT, **options).check().stdout.split()]


def number(program: str | Path, *args: Word, **options: Any) -> Measure:
    """Measures by running a program that prints one number."""
    return lambda: float(support.run(program, *args, timeout=LIMIT, **options).check().stdout)


def timed(action: Callable[[], object]) -> Measure:
    return lambda: timeit.timeit(action, number=1)


def show(program: str | Path, *args: Word, **options: Any) -> None:
    """Runs a program that measures its own baseline and prints its own lines."""
    print(support.run(program, *args, timeout=LIMIT, **options).check().stdout, end="", flush=True)


def alternate(*measures: Measure, rounds: int = 5) -> list[float]:
    """Takes the measurements in turn, because a machine's speed drifts, and returns the median of each."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples)]


def report(name: str, figure: float, unit: str, target: str = "", detail: str = "") -> None:
    """Prints a line as bench/report.hpp does. A target is such as ">= 50"."""
    verdict = ""
    if target:
        side, bound = target.split()
        met = figure >= float(bound) if side == ">=" else figure <= float(bound)
        verdict = f"{side} {bound:<5} {'met' if met else 'MISSED'}"
    print(f"{name:<52} {figure:>8.3g} {unit:<11} {verdict:<16} {detail}", flush=True)
