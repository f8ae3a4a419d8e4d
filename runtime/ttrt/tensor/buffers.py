"""Large buffers. Filling one costs less than its page faults, unless the pages are huge."""

import ctypes
import io
import mmap
import sys
from collections.abc import Callable

import numpy as np
import torch

from ttrt.ir.types import Shape

_WORTH_HUGE_PAGES = 4 << 20


def empty(shape: Shape, dtype: torch.dtype) -> torch.Tensor:
    return on_huge_pages(torch.empty(shape, dtype=dtype, device="cpu"))


def filled_bytes(size: int, fill: Callable[[torch.Tensor], object]) -> bytes:
    """`size` bytes, written by `fill` through a uint8 tensor that it must not keep."""
    # A BytesIO can be filled in place and then hands its buffer over as `bytes`, with no copy.
    stream = io.BytesIO(bytes(size))
    with stream.getbuffer() as buffer:
        fill(on_huge_pages(torch.from_numpy(np.frombuffer(buffer, np.uint8))))
    return stream.getvalue()


def read_only_view(data: bytes) -> torch.Tensor:
    """A uint8 tensor that must not be written to, nor outlive `data`. torch has no such kind."""
    address = np.frombuffer(data, np.uint8).ctypes.data
    return torch.frombuffer((ctypes.c_char * len(data)).from_address(address), dtype=torch.uint8)


def on_huge_pages(tensor: torch.Tensor) -> torch.Tensor:
    if sys.platform == "linux" and tensor.nbytes >= _WORTH_HUGE_PAGES:
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        start, size = tensor.data_ptr() + skipped, tensor.nbytes - skipped
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return tensor
