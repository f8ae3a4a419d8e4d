"""How many threads work takes."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

WORTH_THREADS = 1 << 15  # Elements. torch's elementwise kernels draw the line here too.
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@contextmanager
def threads_for(largest_tensor: int) -> Iterator[None]:
    """Small tensors get one thread: waking others would cost more than they save.

    Unlike `torch.set_num_threads`, this affects no other thread, and clears no kernel cache.
    """
    is_wasteful = torch.get_num_threads() > 1 and largest_tensor < WORTH_THREADS
    usual = [(pool, pool.get_num_threads()) for pool in (_openmp_pools() if is_wasteful else ())]
    try:
        for pool, _ in usual:
            pool.set_num_threads(1)
        yield
    finally:
        for pool, threads in usual:
            pool.set_num_threads(threads)


def share_out(work: Callable[[range], object], items: range, most: int | None = None) -> None:
    """Give each of torch's threads, up to `most`, a run of `items` to work on by itself."""
    count = min(torch.get_num_threads(), len(items), most or len(items))
    if count <= 1:
        work(items)
        return
    bounds = [len(items) * part // count for part in range(count + 1)]
    runs = iter([items[start:stop] for start, stop in pairwise(bounds)])
    failures: list[BaseException] = []

    def take_runs(_: object) -> None:
        try:
            for run in runs:
                work(run)
        except BaseException as failure:  # It cannot pass through OpenMP.
            failures.append(failure)

    on_threads(_Task(take_runs), None, count)
    if failures:
        raise failures[0]


def on_threads(function: Any, argument: object, count: int) -> None:
    """Call a C function of one pointer on up to `count` threads at once, and wait for them.

    torch's own threads do the work. They spin for a while after each op, and would slow any others.
    """
    if parallel := parallel_region():
        parallel(function, argument, count, 0)
    else:
        function(argument)


@cache
def parallel_region() -> Callable[..., None] | None:
    """OpenMP's call that runs a function on a team of threads, from the library that torch uses."""
    pools = sorted(_openmp_pools(), key=lambda pool: "torch" not in pool.filepath)
    return getattr(pools[0].dynlib, "GOMP_parallel", None) if pools else None


@cache
def _openmp_pools() -> list[Any]:
    return list(ThreadpoolController().select(user_api="openmp").lib_controllers)
