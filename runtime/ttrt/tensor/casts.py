"""Conversions between dtypes, as ttnn does them on the host and on a device."""

import math

import torch
from torch.overrides import handle_torch_function, has_torch_function_unary

from ttrt.ir.types import DType
from ttrt.tensor import block_float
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


def computable(dtype: torch.dtype) -> torch.dtype:
    """torch has few kernels for uint16 and uint32, so they are computed as wider signed types."""
    return _SIGNED.get(dtype, dtype)


def cast(values: Shard, dtype: DType, *, on_device: bool) -> Shard:
    carrier = CARRIERS[dtype]
    if dtype.is_block_float:
        return block_float.quantize(values.float(), dtype)
    if values.dtype == carrier:
        return values
    if values.is_floating_point():
        if dtype.is_float:
            return _to_bfloat16(values) if dtype is DType.BFLOAT16 else values.float()
        return _float_to_integer(values, dtype) if on_device else values.long().to(carrier)
    if dtype is DType.BFLOAT16:
        return _round_ties_away(values.float()) if on_device else values.float().bfloat16()
    if dtype is DType.UINT16 and on_device:
        return values.long().clamp(0, 2**16 - 1).to(carrier)
    return values.to(carrier)


def rounded(values: Shard, dtype: DType) -> Shard:
    """What a formula computed, as `dtype`. Unlike in a cast, integers always wrap."""
    if dtype.is_block_float or (values.is_floating_point() and not dtype.is_float):
        return cast(values, dtype, on_device=True)
    return values.to(CARRIERS[dtype])


def _to_bfloat16(values: Shard) -> Shard:
    if has_torch_function_unary(values):  # To a recording it is one call, that hides its branch.
        recorded: Shard = handle_torch_function(_to_bfloat16, (values,), values)
        return recorded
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
