"""bfloat8_b and bfloat4_b: runs of 16 values that share one exponent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np
import torch

from ttrt.ir.host_storage import packed_bytes, stays_packed
from ttrt.ir.types import TILE, DType, Shape, ceil_div
from ttrt.tensor import buffers
from ttrt.tensor.shards import Shard
from ttrt.tensor.threads import share_out
from ttrt.tensor.torch_private import as_plain_tensors
from ttrt.tensor.torch_state import default_torch_state

_ELEMENTS_WORTH_A_THREAD = 1 << 18
_METADATA = frozenset(
    {"shape", "size", "dim", "ndim", "numel", "__len__", "dtype", "itemsize", "is_floating_point"}
    | {"untyped_storage", "device", "is_cpu", "layout", "requires_grad", "is_nested", "is_neg"}
)

Piece = bytes | memoryview


@dataclass(frozen=True)
class Blocks:
    """The tiles of a block float, exactly as ttnn holds them."""

    pieces: tuple[Piece, ...]
    """One for the whole tensor, or one for each page. Tensors can then share pages."""
    shape: Shape
    dtype: DType

    @property
    def data(self) -> bytes:
        return b"".join(self.pieces)

    @cached_property
    def pages(self) -> tuple[Piece, ...]:
        """The tiles at each index of the first dimension, which must lie outside the tiles."""
        if len(self.pieces) == self.shape[0]:
            return self.pieces
        whole, size = memoryview(self.data), packed_bytes(self.shape[1:], self.dtype)
        return tuple(whole[page * size : (page + 1) * size] for page in range(self.shape[0]))


class Packed(torch.Tensor):
    """Passes for the float32 tensor of its values: any torch function widens it first.

    Products and caches know better, and widen a piece at a time.
    """

    blocks: Blocks
    is_transposed: bool

    @staticmethod
    def holding(blocks: Blocks, *, is_transposed: bool = False) -> "Packed":
        shape = blocks.shape
        shape = (*shape[:-2], shape[-1], shape[-2]) if is_transposed else shape
        unread = torch.full((), torch.nan, dtype=torch.float32, device="cpu")
        packed = unread.expand(shape).as_subclass(Packed)
        packed.blocks, packed.is_transposed = blocks, is_transposed
        return packed

    def widened(self) -> Shard:
        values = buffers.empty(self.blocks.shape, torch.float32)
        _convert(values, np.frombuffer(self.blocks.data, np.uint8), self.blocks.dtype, packs=False)
        return values.mT if self.is_transposed else values

    @classmethod
    def __torch_function__(
        cls, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = (func.__self__ if func.__name__ == "__get__" else func).__name__
        if name in _METADATA:
            with as_plain_tensors():
                return func(*args, **(kwargs or {}))
        if name in ("mT", "detach", "resolve_neg"):
            return cls.holding(
                args[0].blocks, is_transposed=args[0].is_transposed != (name == "mT")
            )
        return func(*map(widened, args), **{k: widened(v) for k, v in (kwargs or {}).items()})


def widened(value: Any) -> Any:
    """`value`, with any `Packed` that it is or lists as a plain tensor."""
    if type(value) in (list, tuple):
        return type(value)(map(widened, value))
    return value.widened() if isinstance(value, Packed) else value


def is_packed_as(values: Shard, dtype: DType) -> TypeGuard[Packed]:
    return isinstance(values, Packed) and values.blocks.dtype is dtype and not values.is_transposed


def quantize(values: Shard, dtype: DType) -> Shard:
    """Float `values` with the bits that `dtype` cannot hold taken away. Large ones stay packed."""
    packed = pack(values, dtype)
    return packed if stays_packed(packed.blocks.shape, dtype) else packed.widened()


@default_torch_state()
def pack(values: Shard, dtype: DType) -> Packed:
    """Round as the host does."""
    if is_packed_as(values, dtype):
        return values
    shape = tuple(values.shape)
    words = (values if values.dtype is torch.bfloat16 else values.float()).contiguous()

    def fill(data: torch.Tensor) -> None:
        _convert(words, data.numpy(), dtype, packs=True)

    data = buffers.filled_bytes(packed_bytes(shape, dtype), fill)
    return Packed.holding(Blocks((data,), shape, dtype))


def _convert(values: Shard, packed: Any, dtype: DType, *, packs: bool) -> None:
    from ttrt.tensor.block_kernels import convert  # numba is slow to import.

    if not values.numel():
        return
    bits = values.view(torch.int16 if values.itemsize == 2 else torch.int32)
    words = bits.numpy().reshape(-1, *(1, 1, *values.shape)[-2:])
    share_out(
        lambda part: convert(words, part.start, part.stop, packed.ctypes.data, dtype.bits, packs),
        range(len(words) * ceil_div(words.shape[1], TILE)),
        most=ceil_div(words.size, _ELEMENTS_WORTH_A_THREAD),
    )
