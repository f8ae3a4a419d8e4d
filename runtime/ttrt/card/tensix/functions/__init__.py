"""Elementwise functions, as ttnn's kernels compute them.

Those of one bfloat16 operand are looked up: a table has the result for every operand.
"""

import math
from functools import cache, partial
from importlib.resources import files

import numpy as np
import torch

from ttrt.arithmetic.base import Formula
from ttrt.card.tensix.core import Core, flushed, truncated
from ttrt.card.tensix.functions import activations, angles, powers  # noqa: F401
from ttrt.card.tensix.functions.unit import ALGORITHMS, Unit
from ttrt.card.tensix.lanes import WIDTH
from ttrt.ir.types import DType, round_up
from ttrt.tensor.shards import Shard

_EXP_SLOPE, _EXP_OFFSET = 256 / math.log(2), 32500.818359375
_BLOCK = 1 << 14  # So many elements go through all the steps together, in the CPU's cache.
# Blackhole's tables of these are computed, since the simulator refuses its kernels.
UNLIKE_WORMHOLE = ("erf", "erfc", "mish", "sigmoid", "silu")


def compute(name: str, wormhole: bool, wide: bool, *operands: Shard, **fields: object) -> Shard:
    """What Dst holds after the algorithm of this name, as float32. The operands broadcast."""
    unit, shaped = Unit(wormhole, wide), torch.broadcast_tensors(*operands)
    shape = shaped[0].shape
    rows = torch.zeros(len(operands), round_up(shape.numel(), WIDTH))
    for row, operand in zip(rows, shaped, strict=True):
        row[: shape.numel()].view(shape).copy_(operand)
    with np.errstate(all="ignore"):
        for start in range(0, shape.numel(), _BLOCK):
            block = rows.numpy()[:, start : start + _BLOCK]
            block[0] = unit.stored(ALGORITHMS[name](unit, *map(unit.truncated, block), **fields))
    return rows[0, : shape.numel()].view(shape)


@cache
def _stored() -> dict[str, np.ndarray[tuple[int], np.dtype[np.int16]]]:
    """Each table holds the differences between neighbouring results, which compress well."""
    with (files(__package__) / "tables.npz").open("rb") as file, np.load(file) as tables:
        return dict(tables)


def _key(name: str, wormhole: bool) -> str:
    return f"{'wormhole' if wormhole else 'blackhole'}.{name}"


def has_table(name: str) -> bool:
    return is_recorded(name, wormhole=True)


def has_model(name: str) -> bool:
    return name in ALGORITHMS or has_table(name)


def is_recorded(name: str, wormhole: bool) -> bool:
    """Whether the table comes from the simulator of this very chip."""
    return _key(name, wormhole) in _stored()


@cache
def _table(name: str, wormhole: bool) -> Shard:
    if is_recorded(name, wormhole):
        steps = _stored()[_key(name, wormhole)]
        return torch.from_numpy(steps.cumsum(dtype=np.int16)).view(torch.bfloat16)
    return computed_table(name, wormhole) if name in UNLIKE_WORMHOLE else _table(name, True)


def computed_table(name: str, wormhole: bool) -> Shard:
    operands = torch.arange(1 << 16).short().view(torch.bfloat16)
    return Core(wormhole).pack(compute(name, wormhole, False, operands), DType.BFLOAT16)


def look_up(name: str, wormhole: bool, values: Shard) -> Shard:
    """A narrow Dst cuts float32 `values` to bfloat16."""
    codes = truncated(values, 7).bfloat16().view(torch.uint16).int()
    return _table(name, wormhole).index_select(0, codes.reshape(-1)).view(values.shape)


def on_chip(name: str, formula: Formula, wormhole: bool, wide: bool) -> Formula:
    """How the chip computes the function that `formula` defines."""
    if has_table(name) and not wide:
        return partial(look_up, name, wormhole)
    if name in ALGORITHMS:
        return partial(compute, name, wormhole, wide)
    if has_table(name):  # It only picks or moves bits, as `floor` does.
        return lambda values: flushed(formula(values.float()).float())
    return formula


def _stored_in_dst(core: Core, values: Shard) -> Shard:
    return flushed(values if core.wide else truncated(values, 7))


def quick_exp(core: Core, values: Shard) -> Shard:
    """A straight line between powers of two, made by writing a scaled operand as a float's bits."""
    steps = (values.float() * _EXP_SLOPE + (_EXP_OFFSET + 0.5)).nan_to_num_(0).clamp_(0, 65280)
    return _stored_in_dst(core, (steps.int() << 15).view(torch.float32))


def exp(core: Core, values: Shard) -> Shard:
    if core.approximate:
        return quick_exp(core, values)
    return flushed(values.float().exp()) if core.wide else look_up("exp", core.wormhole, values)


def quick_reciprocal(values: Shard) -> Shard:
    """Blackhole's table has 8 bits of the result for each 8 bits of the operand."""
    middles = (truncated(values.float(), 7).view(torch.int32) | 0x8000).view(torch.float32)
    return middles.reciprocal().bfloat16().float()


def reciprocal(core: Core, values: Shard) -> Shard:
    if core.wide:
        return flushed(values.float().reciprocal())
    return look_up("reciprocal", core.wormhole, values)


def rsqrt(core: Core, values: Shard) -> Shard:
    return values.float().rsqrt() if core.wide else look_up("rsqrt", core.wormhole, values)
