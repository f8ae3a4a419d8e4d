"""bfloat8_b and bfloat4_b: runs of 16 values that share one exponent."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from ttrt.ir.types import TILE, DType, Layout, Shape, TensorType, ceil_div
from ttrt.tensor import buffers
from ttrt.tensor.shards import Shard
from ttrt.tensor.torch_state import default_torch_state

_ELEMENTS_WORTH_A_THREAD = 1 << 18


@default_torch_state()
def quantize(values: Shard, dtype: DType) -> Shard:
    """float32 `values` with the bits that `dtype` cannot hold taken away."""
    shape = tuple(values.shape)
    packed = torch.empty(TensorType(shape, dtype, Layout.TILE).physical_bytes, dtype=torch.uint8)
    pack(values, dtype, packed)
    return unpack(packed.numpy(), shape, dtype)


def pack(values: Shard, dtype: DType, packed: torch.Tensor) -> None:
    from ttrt.tensor import block_kernels  # numba is slow to import.

    _over_tile_rows(block_kernels.pack, values.contiguous(), packed.numpy(), dtype.bits)


def unpack(packed: np.ndarray[Any, Any], shape: Shape, dtype: DType) -> Shard:
    from ttrt.tensor import block_kernels

    values = buffers.empty(shape, torch.float32)
    frozen = packed.view()
    frozen.flags.writeable = False  # So that one compiled kernel serves every caller.
    decoded = block_kernels.decoding_table(dtype.bits)
    _over_tile_rows(block_kernels.unpack, values, frozen, dtype.bits, decoded)
    return values


def _over_tile_rows(kernel: Callable[..., None], values: Shard, *arguments: object) -> None:
    if not values.numel():
        return
    words = values.view(torch.int32).numpy().reshape(-1, *(1, 1, *values.shape)[-2:])
    tile_rows = len(words) * ceil_div(words.shape[1], TILE)
    threads = min(torch.get_num_threads(), ceil_div(words.size, _ELEMENTS_WORTH_A_THREAD))

    def share(thread: int) -> None:
        first, last = (tile_rows * part // threads for part in (thread, thread + 1))
        kernel(words, first, last, *arguments)

    if threads == 1:
        share(0)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(share, range(threads)))
