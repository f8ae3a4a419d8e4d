"""ttnn's matmul kernel: bit for bit, or with errors of the same size from a plain product."""

import torch

from ttrt.arithmetic import products
from ttrt.card.tensix.core import Core, truncated
from ttrt.ir.types import TILE, DType, ceil_div
from ttrt.tensor.shards import Shard

_LEFT_BITS, _RIGHT_BITS = (6, 10), (4, 9)  # Of a fraction: in the high part, and in both parts.
_LARGEST_FLUSHED = 1 << 18  # A pass over a large weight would cost as much as the product.
_SMALLEST_WHOLE_PRODUCT = 2.0**-104


def _packer_sums(core: Core, blocks: int, has_bias: bool) -> bool:
    return core.packer_sums and blocks > (1 if has_bias else 2)


def partials_dtype(core: Core, blocks: int, has_bias: bool, dtype: DType) -> DType:
    """How the sums so far are stored between blocks, for a result of `dtype`."""
    return core.scratch if core.wide or _packer_sums(core, blocks, has_bias) else dtype


def blocks_matter(core: Core, dtype: DType) -> bool:
    return core.packer_sums or (dtype.is_block_float and not core.wide)


def exact_product(
    core: Core, a: Shard, b: Shard, bias: Shard | None, dtype: DType, block: int
) -> Shard:
    """What Dst holds at the end. The inner dimension goes in blocks of `block` tiles."""
    tiles, has_bias = ceil_div(a.shape[-1], TILE), bias is not None
    blocks = ceil_div(tiles, block)
    partials = partials_dtype(core, blocks, has_bias, dtype)
    if _packer_sums(core, blocks, has_bias):
        dst = core.matmul(a, b, None, block, tiles if has_bias else (blocks - 1) * block)
    elif partials.is_block_float and blocks:
        dst = None
        for left, right in zip(
            torch.split(a, block * TILE, -1), torch.split(b, block * TILE, -2), strict=True
        ):
            dst = core.matmul(left, right, None if dst is None else core.pack(dst, partials))
    else:
        dst = core.matmul(a, b)
    assert dst is not None
    return dst if bias is None else core.add(core.pack(dst, partials), bias)


def _as_read(core: Core, a: Shard, b: Shard) -> tuple[Shard, Shard]:
    """The bits of each operand that the multiplier reads."""
    left = truncated(a, _LEFT_BITS[core.phases > 2])
    right = truncated(b, _RIGHT_BITS[core.phases > 1])
    left, right = (core.flush(x) if x.numel() <= _LARGEST_FLUSHED else x for x in (left, right))
    return left, right


def quick_sums(core: Core, a: Shard, b: Shard, dst: Shard | None) -> Shard:
    """`dst + a @ b`. A wide Dst gets a plain product of the bits that the multiplier reads.

    That leaves out the rounding of products within a sum, which is the main error in a narrow Dst.
    """
    if not core.wide:
        return core.matmul(a, b, dst)
    left, right = _as_read(core, a, b)
    sums = products.multiply(left, right, None, torch.float32)
    if core.phases == 3:  # The low parts never meet.
        lows = left - truncated(left, _LEFT_BITS[0]), right - truncated(right, _RIGHT_BITS[0])
        sums -= products.multiply(*lows, None, torch.float32)
    return sums if dst is None else sums.add_(dst)


def quick_product(
    core: Core, a: Shard, b: Shard, bias: Shard | None, dtype: DType, block: int
) -> Shard:
    """Like `exact_product`, which it is wherever the rounding within sums is the main error."""
    if not core.wide or _underflows(a, b) or (dtype is DType.FLOAT32 and _loses_no_bit(core, a, b)):
        return exact_product(core, a, b, bias, dtype, block)
    if dtype is DType.BFLOAT16 and a.dtype is b.dtype is torch.bfloat16 and core.phases != 3:
        return products.multiply(*_as_read(core, a, b), bias, torch.bfloat16)
    dst = quick_sums(core, a, b, None)
    return dst if bias is None else core.add(dst, bias)


def _underflows(a: Shard, b: Shard) -> bool:
    """Whether the low phases of most products would be flushed, going by a row and a column."""
    if not (a.numel() and b.numel()):
        return False
    row, column = a[(0,) * (a.dim() - 1)], b[(0,) * (b.dim() - 2)][:, 0]
    return 0 < float(row.abs().max()) * float(column.abs().max()) < _SMALLEST_WHOLE_PRODUCT


def _loses_no_bit(core: Core, a: Shard, b: Shard) -> bool:
    if core.phases <= 2 and not truncated(a, _LEFT_BITS[0]).equal(a):
        return False
    return truncated(b, _RIGHT_BITS[core.phases > 1]).equal(b)
