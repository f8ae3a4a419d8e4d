"""Unary functions. Those of bfloat16 are looked up: a table has the result for every operand."""

import math
from functools import cache
from importlib.resources import files

import numpy as np
import torch

from ttrt.card.tensix.core import Core, flushed, truncated
from ttrt.tensor.shards import Shard

_EXP_SLOPE, _EXP_OFFSET = 256 / math.log(2), 32500.818359375


@cache
def _stored() -> dict[str, np.ndarray[tuple[int], np.dtype[np.int16]]]:
    """Each table holds the differences between neighbouring results, which compress well."""
    with (files(__package__) / "functions.npz").open("rb") as file, np.load(file) as tables:
        return dict(tables)


def _chip(wormhole: bool) -> str:
    return "wormhole" if wormhole else "blackhole"


def has_table(name: str) -> bool:
    return f"wormhole.{name}" in _stored()


def is_recorded(name: str, wormhole: bool) -> bool:
    """Whether the table comes from this very chip and release."""
    return f"{_chip(wormhole)}.{name}" in _stored()


@cache
def _table(name: str, wormhole: bool) -> Shard:
    sources = (_chip(wormhole), f"{_chip(wormhole)}-0.75", "wormhole")
    steps = next(_stored()[key] for source in sources if (key := f"{source}.{name}") in _stored())
    return torch.from_numpy(steps.cumsum(dtype=np.int16)).view(torch.bfloat16)


def look_up(name: str, wormhole: bool, values: Shard) -> Shard:
    """A narrow Dst cuts float32 `values` to bfloat16."""
    codes = truncated(values, 7).bfloat16().view(torch.uint16).int()
    return _table(name, wormhole).index_select(0, codes.reshape(-1)).view(values.shape)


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
