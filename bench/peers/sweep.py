"""Measures the efficiency of two cores against the length of a task, as bench/sweep.hpp does for C++.

A task's length is its time in a plain Python loop, so a peer is not charged for Python being slow.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable

#: Runs an even number of tasks of so many steps on two cores, and checks their results.
Pattern = Callable[[int, int], None]


def task(item: int, steps: int) -> int:
    while steps:
        steps -= 1
    return item


def cell(left: int, right: int, steps: int) -> int:
    return task(max(left, right), steps) + 1


def check_sum(results: Iterable[int], count: int) -> None:
    if sum(results) != count * (count - 1) // 2:
        raise RuntimeError("the results are wrong")


def check_stencil(row: Iterable[int], count: int) -> None:
    if sum(row) != count:
        raise RuntimeError("the stencil is wrong")


def alone(count: int, steps: int) -> None:
    for item in range(count):
        task(item, steps)


def seconds_each(pattern: Pattern, count: int, steps: int) -> float:
    start = time.perf_counter()
    pattern(count, steps)
    return (time.perf_counter() - start) / count


def sweep(pattern: Pattern, longest: float, seconds_for_a_run: float) -> None:
    """Prints the length and the efficiency, from the longest task down to an empty one or a low efficiency."""
    pattern(16, 1)
    steps = round(longest * 1000 / seconds_each(alone, 300, 1000))
    efficiency = 1.0
    while efficiency > 0.15:
        guess = seconds_each(alone, 1 + 10_000 // (steps + 1), steps)
        count = 2 * round(seconds_for_a_run * efficiency / guess + 1)
        rounds = [
            (seconds_each(alone, round(0.02 / guess) + 1, steps), seconds_each(pattern, count, steps))
            for _ in range(3)
        ]
        length, together = (statistics.median(column) for column in zip(*rounds))
        efficiency = length / (2 * together)
        print(length, efficiency, flush=True)
        if steps == 0:
            return
        steps = int(steps / 10**0.5)
