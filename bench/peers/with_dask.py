"""Dask with two worker processes on loopback: python3 with_dask.py PATTERN"""

# mypy: allow-untyped-calls

from __future__ import annotations

import sys
import tempfile
from functools import partial
from itertools import chain

from dask.delayed import delayed
from distributed import Client, LocalCluster
from sweep import cell, check_stencil, check_sum, sweep, task

#: The manual advises batching short tasks, by hand or in a bag. By hand has the smaller graph.
CHUNKS = 8
ANY_LOCAL_PORT = "127.0.0.1:0"


def batch(items: range, steps: int) -> list[int]:
    return [task(item, steps) for item in items]


def map_items(client: Client, count: int, steps: int) -> None:
    chunks = [range(first, count, CHUNKS) for first in range(CHUNKS)]
    check_sum(chain.from_iterable(client.gather(client.map(batch, chunks, steps=steps, pure=False))), count)


def submit(client: Client, count: int, steps: int) -> None:
    """A future for each task, all submitted in one call."""
    check_sum(client.gather(client.map(task, range(count), steps=steps, pure=False)), count)


def stencil(client: Client, count: int, steps: int) -> None:
    """The whole graph in one call, as the manual advises."""
    row = [0, 0]
    for _ in range(count // 2):
        row = [delayed(cell)(*row, steps) for _ in row]
    check_stencil(client.gather(client.compute(row)), count)


if __name__ == "__main__":
    pattern, longest = {"map": (map_items, 1e-3), "submit": (submit, 3e-2), "stencil": (stencil, 3e-2)}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder, LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        local_directory=folder,
        dashboard_address=None,
        worker_dashboard_address=ANY_LOCAL_PORT,
        scheduler_kwargs={"dashboard_address": ANY_LOCAL_PORT},
    ) as cluster, Client(cluster) as connection:
        sweep(partial(pattern, connection), longest, seconds_for_a_run=0.5)
