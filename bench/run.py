"""Runs the benchmarks, which scripts/bench has built. Arguments pick groups from GROUPS."""

from __future__ import annotations

import contextlib
import statistics
import sys
import tempfile
import time
import timeit
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import support
from browser import Browser
from support import Word

Measure = Callable[[], float]

#: Two ranks, of which only the second works, so that every task crosses MPI.
ACROSS: dict[str, Any] = {"ranks": 2, "env": {"DROVER_ROOT_WORKS": 0}}
LIMIT = 900.0


def number(program: str, *args: Word, **options: Any) -> Measure:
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


def rates() -> None:
    isolated = {**ACROSS, "env": {**ACROSS["env"], "DROVER_ISOLATE": 1}}
    loop, *times = alternate(
        number("bench-loop", ranks=2),
        number("bench-farm", "map", 50_000_000, **ACROSS),
        number("bench-farm", "submit", 1_000_000, **ACROSS),
        number("bench-farm", "submit-all", 1_000_000, **ACROSS),
        number("bench-farm", "map", 20_000_000, **isolated),
        number("bench-farm", "round-trip", 100_000, **ACROSS),
    )
    details = [f"{each * 1e9:.4g} ns a task; the loop {loop * 1e9:.4g} ns" for each in times]
    report("map of an empty task: rate", loop / times[0], "x loop", ">= 50", details[0])
    report("submit, 100,000 futures at a time: rate", loop / times[1], "x loop", ">= 1", details[1])
    report("submit, 1,000,000 futures at once: rate", loop / times[2], "x loop", "", details[2])
    report("map of an empty task, isolated: rate", loop / times[3], "x loop", ">= 5", details[3])
    report("submit(...).get(): time", times[4] / loop, "x loop", "<= 5", details[4])


def scaling() -> None:
    genomes = support.shared("data/mammals/genomes")
    one, threads, ranks = alternate(
        number("bench-ncd", genomes, env={"DROVER_THREADS": 1}),
        number("bench-ncd", genomes, env={"DROVER_THREADS": 2}),
        number("bench-ncd", genomes, ranks=2),
        rounds=3,
    )
    for name, taken in (("threads", threads), ("ranks", ranks)):
        report(f"drover-ncd matrix, 2 {name}: speed", one / taken, "x 1 worker", ">= 1.8", f"{taken:.3g} s")


def stragglers() -> None:
    show("bench-stragglers", env={"DROVER_THREADS": 4})
    show("bench-stragglers", ranks=2, env={"DROVER_THREADS": 4, "DROVER_ROOT_WORKS": 0})


def costs() -> None:
    idle = number("bench-farm", "idle", 3, ranks=3)()
    report("an idle rank, or a root that waits", idle * 100, "% of a core", "<= 2")
    small, large = (number("bench-farm", "memory", items, **ACROSS)() for items in (10**3, 10**9))
    report("map over 10^9 items: memory over 10^3", large - small, "MB", "<= 64")

    def empty_program() -> float:
        start = time.perf_counter()
        support.run("bench-farm", "nothing", 0).check()
        return time.perf_counter() - start

    report("an empty program without a launcher", alternate(empty_program, rounds=21)[0] * 1e3, "ms", "<= 20")


def large_result() -> None:
    for name, options in (("threads", {}), ("ranks", ACROSS)):
        report(f"a result of 3 GiB arrives whole, {name}", number("bench-farm", "large", 3 << 30, **options)(), "s")


def dependencies() -> None:
    threads, ranks = alternate(
        number("bench-farm", "stencil", 20_000, env={"DROVER_THREADS": 2}),
        number("bench-farm", "stencil", 20_000, ranks=2),
    )
    report("stencil of 20 us tasks, 2 threads", threads * 100, "% efficient", ">= 50")
    report("stencil of 20 us tasks, 2 ranks", ranks * 100, "% efficient", ">= 50")
    growth = number("bench-farm", "chain", 1_000_000, env={"DROVER_THREADS": 1})()
    report("a chain of 10^6 tasks: time", growth, "x 10^5")


def arrays() -> None:
    for flavour, settings in support.SETTINGS["flavours"].items():
        if not settings["mpi"]:
            continue
        print(f"-- {settings['mpi']}")
        program = support.program("bench-arrays", flavour)
        show(program, ranks=2, launcher=settings["launcher"])
        show(program, ranks=2, launcher=settings["launcher"][:1], two_hosts=True)


def cohorts() -> None:
    show("bench-cohorts")
    for ranks in (10, 20):
        show("bench-cohorts", ranks=ranks)


def training() -> None:
    show("bench-train")
    show("bench-train", ranks=2)


def observing() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Browser()) as browser:
        file, page = Path(folder, "run"), Path(folder, "report.html")

        def make() -> None:
            support.run("drover", "report", file, "-o", page).check()

        for kind in ("trace", "joblog"):
            support.run("bench-observing", kind, file).check()
            (made,) = alternate(timed(make), rounds=3)
            (opened,) = alternate(timed(lambda: browser.open(page)), rounds=3)
            name = f"report on a {kind} of 10^6 tasks"
            report(f"{name}: making it", made, "s", "<= 5", f"from {file.stat().st_size / 1e6:.0f} MB")
            report(f"{name}: size", page.stat().st_size / 1e6, "MB", "<= 10")
            report(f"{name}: opening it", opened, "s", "<= 2")

    with tempfile.TemporaryDirectory() as folder:
        for name, options in (("2 threads", {"env": {"DROVER_THREADS": 2}}), ("ranks", ACROSS)):
            tracing = {**options, "env": {**options["env"], "DROVER_TRACE": Path(folder, "run.json")}}
            plain, traced = alternate(*(number("bench-observing", "map", 10**6, **each) for each in (options, tracing)))
            report(f"tracing a map of 1 us tasks, {name}: time", traced / plain, "x untraced", "<= 1.05")


GROUPS: dict[str, Callable[[], None]] = {
    "rates": rates,
    "scaling": scaling,
    "stragglers": stragglers,
    "costs": costs,
    "large": large_result,
    "dependencies": dependencies,
    "arrays": arrays,
    "cohorts": cohorts,
    "versioned": lambda: show("bench-versioned"),
    "teams": lambda: show("bench-teams", ranks=2),
    "training": training,
    "journal": lambda: show("bench-journal"),
    "command": lambda: show("bench-command"),
    "report": observing,
}


def main(names: list[str]) -> int:
    if unknown := [name for name in names if name not in GROUPS]:
        print(f"There is no group {unknown[0]}. They are: {' '.join(GROUPS)}.", file=sys.stderr)
        return 2
    for name in names or GROUPS:
        print(f"== {name}", flush=True)
        try:
            GROUPS[name]()
        except unittest.SkipTest as reason:
            print(f"skipped: {reason}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
