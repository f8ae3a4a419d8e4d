"""Conversions between dtypes, as ttnn does them on the host and on a device."""

import math

import torch
from torch.nn import functional

from ttrt.ir.types import DType
from ttrt.tensor import block_float
from ttrt.tensor.one_call import one_call
from ttrt.tensor.shards import Shard

CARRIERS = {
    DType.FLOAT32: torch.float32,
    DType.BFLOAT16: torch.bfloat16,
    DType.BFLOAT8_B: torch.float32,
    DType.BFLOAT4_B: torch.float32,
    DType.UINT32: torch.uint32,
    DType.UINT16: torch.uint16,
    DType.UINT8: torch.uint8,
    DType.INT32: torch.int32,
}
"""The torch dtype that holds the values of each dtype. A block float is held decoded."""

_SIGNED = {torch.uint32: torch.int64, torch.uint16: torch.int32}
_CANONICAL_NAN = 0x7FC0
_BLOCK = 16  # Values that share an exponent.
_CHUNK = 1 << 17  # Elements that are rounded at a time, to stay in cache.


def computable(dtype: torch.dtype) -> torch.dtype:
    """torch has few kernels for uint16 and uint32, so they are computed as wider signed types."""
    return _SIGNED.get(dtype, dtype)


def cast(values: Shard, dtype: DType, *, on_device: bool) -> Shard:
    carrier = CARRIERS[dtype]
    if dtype.is_block_float:
        return block_float.quantize(values, dtype)
    if values.dtype == carrier:
        return values
    if values.is_floating_point():
        if dtype.is_float:
            return to_bfloat16(values) if dtype is DType.BFLOAT16 else values.float()
        return _float_to_integer(values, dtype) if on_device else values.long().to(carrier)
    if dtype is DType.BFLOAT16:
        return _round_ties_away(values.float()) if on_device else values.float().bfloat16()
    if dtype is DType.UINT16 and on_device:
        return values.long().clamp(0, 2**16 - 1).to(carrier)
    return values.to(carrier)


def packed_on_device(values: Shard, dtype: DType, *, precise: bool) -> Shard:
    """A block float as a device's packer makes it. Large ones stay packed."""
    return block_float.quantize(rounded_by_packer(values, dtype, precise=precise), dtype)


def rounded_by_packer(values: Shard, dtype: DType, *, precise: bool) -> Shard:
    """The float32 values of such a block float. The host would round once, with ties to even.

    The packer first cuts each value to 8 bits if `precise`, and otherwise rounds it to 7. It rounds
    again, with ties away from zero, to bfloat8_b. bfloat4_b is the leading bits of that.
    """
    width = values.shape[-1] if values.dim() else 1
    rows = values.reshape(values.shape[:-1].numel(), width)
    result, height = torch.empty(rows.shape), max(_CHUNK // max(width, 1), 1)
    for source, target in zip(rows.split(height), result.split(height), strict=True):
        padded = functional.pad(source.float(), (0, -width % _BLOCK))
        blocks = _rounded_blocks(padded.reshape(-1, _BLOCK), dtype.bits, precise)
        target.copy_(blocks.view(padded.shape)[:, :width])
    return result.view(values.shape)


def _rounded_blocks(blocks: Shard, bits: int, precise: bool) -> Shard:
    halves = (blocks.view(torch.int32) >> 16).bitwise_and_(0x7FFF).clamp_(max=0x7F80)
    if not precise:
        halves.add_(1).bitwise_and_(-2)
    exponents = halves >> 7
    shared = exponents.amax(-1, keepdim=True)
    significands = halves.bitwise_and_(127).add_(128).mul_(exponents.clamp(max=1))
    codes = significands.bitwise_right_shift_((shared - exponents).clamp_(max=8))
    codes.add_(1).bitwise_right_shift_(1).clamp_(max=127).bitwise_and_(-1 << 8 - bits)
    steps = torch.exp2(shared.double() - 133).float()
    return (codes * steps).copysign_(blocks).add_(0)  # Adding zero clears the sign of a zero.


def rounded(values: Shard, dtype: DType) -> Shard:
    """What a formula computed, as `dtype`. Unlike in a cast, integers always wrap."""
    if dtype.is_block_float or (values.is_floating_point() and not dtype.is_float):
        return cast(values, dtype, on_device=True)
    return values.to(CARRIERS[dtype])


@one_call
def to_bfloat16(values: Shard) -> Shard:
    result = values.bfloat16()
    if result.numel() and math.isnan(result.max()):  # torch's NaN bits vary with the CPU.
        result.view(torch.int16).masked_fill_(result.isnan(), _CANONICAL_NAN)
    return result


def _round_ties_away(values: Shard) -> Shard:
    return ((values.view(torch.int32) + 0x8000) >> 16).to(torch.int16).view(torch.bfloat16)


def _float_to_integer(values: Shard, dtype: DType) -> Shard:
    wide, carrier = values.double(), CARRIERS[dtype]
    if dtype is DType.UINT8:
        return torch.where(wide.abs() < 2**31, wide, 0).long().to(carrier)
    wide = wide.nan_to_num(math.inf).copysign(wide)  # NaN saturates by its sign bit.
    if dtype is DType.UINT16:
        wide = wide + 0.5
    return wide.clamp(torch.iinfo(carrier).min, torch.iinfo(carrier).max).to(carrier)
