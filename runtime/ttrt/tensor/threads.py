"""How many threads work takes."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

_WORTH_THREADS = 1 << 15  # Elements. torch's elementwise kernels draw the line here too.


@contextmanager
def threads_for(largest_tensor: int) -> Iterator[None]:
    """Small tensors get one thread: waking others would cost more than they save.

    Unlike `torch.set_num_threads`, this affects no other thread, and clears no kernel cache.
    """
    is_wasteful = torch.get_num_threads() > 1 and largest_tensor < _WORTH_THREADS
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

    def share(part: int) -> None:
        with threads_for(0):
            work(items[len(items) * part // count : len(items) * (part + 1) // count])

    with ThreadPoolExecutor(count - 1) as pool:
        others = pool.map(share, range(1, count))
        share(0)
        list(others)


@cache
def _openmp_pools() -> list[Any]:
    return list(ThreadpoolController().select(user_api="openmp").lib_controllers)
