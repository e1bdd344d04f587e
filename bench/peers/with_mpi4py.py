"""mpi4py.futures with two workers: mpirun -n 3 python3 -m mpi4py.futures with_mpi4py.py PATTERN"""

from __future__ import annotations

import sys
from functools import partial
from itertools import repeat

from mpi4py.futures import MPIPoolExecutor
from sweep import cell, check_stencil, check_sum, sweep, task

#: The manual advises a large `chunksize` for long maps.
CHUNKS = 16


def map_items(pool: MPIPoolExecutor, count: int, steps: int) -> None:
    check_sum(pool.map(task, range(count), repeat(steps), chunksize=-(-count // CHUNKS)), count)


def submit(pool: MPIPoolExecutor, count: int, steps: int) -> None:
    futures = [pool.submit(task, item, steps) for item in range(count)]
    check_sum((future.result() for future in futures), count)


def stencil(pool: MPIPoolExecutor, count: int, steps: int) -> None:
    """A future cannot be an argument, so the driver waits for each row."""
    row = [0, 0]
    for _ in range(count // 2):
        futures = [pool.submit(cell, *row, steps) for _ in row]
        row = [future.result() for future in futures]
    check_stencil(row, count)


if __name__ == "__main__":
    pattern, longest = {"map": (map_items, 1e-3), "submit": (submit, 1e-2), "stencil": (stencil, 1e-2)}[sys.argv[1]]
    with MPIPoolExecutor() as executor:
        sweep(partial(pattern, executor), longest, seconds_for_a_run=0.2)
