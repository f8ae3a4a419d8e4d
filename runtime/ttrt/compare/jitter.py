"""Move the values that an op rounds, at random, by about as much as its rounding could."""

import math
import random
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch.nn import functional

from ttrt.arithmetic.base import Arithmetic
from ttrt.compare.noise import STEPS, Steps, narrowest
from ttrt.ir.program import Op
from ttrt.ir.specs import Work, spec_of
from ttrt.ir.types import DType
from ttrt.tensor.block_float import Packed
from ttrt.tensor.shards import Shard, Shards, distinct, map_shards

_CHIP_STEPS: Steps = {**STEPS, DType.FLOAT32: 2.0**-9, DType.BFLOAT16: 2.0**-6}
"""The matrix unit keeps 10 bits of a float32, and sums bfloat16 in bfloat16."""

_DRAWS = 131_071  # A prime, so that their period fits no shape.
_BLOCK = 16
_HUGE = 1e30  # Masks, which would overflow.


class Rounding(NamedTuple):
    """Where an op can round."""

    result: DType | None = None
    """The type that its result is rounded to, if it is."""
    terms: int = 0
    """How many terms it sums, if it does."""
    operands: DType = DType.FLOAT32
    """The narrowest type among those terms."""
    orders: bool = False
    """Whether it gives the positions of values, with equal ones in any order."""


def rounding_of(op: Op) -> Rounding:
    spec = spec_of(op)
    targets = (*op.results, *spec.written(op))
    if spec.index_results == (1,):
        return Rounding(orders=not op.fields.get("stable"))
    if op.callees or not (op.operands and targets and targets[0].dtype.is_float):
        return Rounding()
    read, made = narrowest(*(ref.dtype for ref in op.operands)), targets[0].dtype
    coarsest = narrowest(made, read) if read.is_block_float else made
    if spec.work is not Work.COMPUTES or spec.discrete or spec.exact:
        narrows = any(STEPS.get(ref.dtype, 1) < STEPS[made] for ref in op.operands)
        return Rounding(coarsest if narrows or read.is_block_float else None)
    if spec.elementwise:
        return Rounding(coarsest)
    first = op.operands[0].type
    terms = max(first.volume // max(targets[0].type.volume, 1), *first.shape[-1:], 1)
    return (
        Rounding(made, spec.weight[1](op), read) if spec.weight else Rounding(coarsest, terms, read)
    )


def steps_of(arithmetic: Arithmetic, reference: DType = DType.FLOAT32) -> Steps:
    """A reference that computes in a narrower type rounds that coarsely in every op."""
    steps = _CHIP_STEPS if arithmetic.models_chip else STEPS
    return {dtype: max(step, STEPS[reference]) for dtype, step in steps.items()}


class Jitter:
    """Two of one seed and of opposite gains move each value in opposite ways."""

    def __init__(self, seed: int, gain: float, steps: Steps) -> None:
        self.seed, self.gain, self.steps = seed, gain, steps
        self._random = random.Random(seed)

    def before(self, rounding: Rounding, first: Shards) -> Shards:
        """An op's first operand. Moving the terms of a sum shows how much of it cancels."""
        if rounding.orders and abs(self.gain) > 1:
            start = self._random.randrange(_DRAWS)
            return map_shards(lambda x: self._untied(x, start), first)
        return self._moved(first, rounding.operands, rounding.terms) if rounding.terms else first

    def after(self, rounding: Rounding, operands: Sequence[Shards], result: Shards) -> Shards:
        if not rounding.result:
            return result
        return self._moved(result, rounding.result, rounding.terms, operands, in_blocks=True)

    def _moved(
        self,
        value: Shards,
        dtype: DType,
        terms: int,
        operands: Sequence[Shards] = (),
        *,
        in_blocks: bool = False,
    ) -> Shards:
        step = self.gain * max(self.steps[dtype], 2.0**-23 * math.sqrt(terms))
        step *= 2 if dtype.is_block_float and not in_blocks else 1  # For the block's largest.
        start = self._random.randrange(_DRAWS)  # The same on each device, so that replicas agree.

        def moved(x: Shard) -> Shard:
            # A packed weight or cache is moved in the op that reads it.
            if isinstance(x, Packed) or not (x.is_floating_point() and x.numel()):
                return x
            if _counts(x) and all(_counts(y) for each in operands for y in distinct(each)):
                return x
            sizes = _largest_in_block(x) if in_blocks and dtype.is_block_float else x
            shifted = torch.addcmul(x, sizes, _draws(x, start), value=step)
            return shifted if abs(shifted.sum()) < _HUGE else shifted.where(sizes.abs() < _HUGE, x)

        return map_shards(moved, value)

    def _untied(self, x: Shard, start: int) -> Shard:
        if not x.is_floating_point():
            return x
        sizes = x.abs().clamp(1 / _HUGE, _HUGE) * torch.finfo(x.dtype).eps
        return torch.addcmul(x, sizes, _draws(x, start), value=self.gain)


def _counts(x: Shard) -> bool:
    """Whether all are whole numbers that the type holds exactly, as masks and positions are."""
    if isinstance(x, Packed) or not (x.is_floating_point() and x.numel()):
        return not isinstance(x, Packed)
    if not x[(-1,) * x.dim()].item().is_integer():
        return False
    return torch.equal(x, x.round()) and bool(x.abs().max() <= 2 / torch.finfo(x.dtype).eps)


def _largest_in_block(x: Shard) -> Shard:
    rows = x.abs().reshape(-1, 1, x.shape[-1] if x.dim() else 1)
    largest = functional.max_pool1d(rows, _BLOCK, ceil_mode=True).repeat_interleave(_BLOCK, -1)
    return largest[..., : rows.shape[-1]].reshape(x.shape)


def _draws(like: Shard, start: int) -> Shard:
    """Uniform from -1 to 1. Drawing afresh would cost more than most ops."""
    table, count = _table(like.dtype), like.numel()
    draws = table[start : start + min(count, _DRAWS)]
    return (draws if count <= _DRAWS else draws.repeat(-(-count // _DRAWS))[:count]).view(
        like.shape
    )


@cache
def _table(dtype: torch.dtype) -> Shard:
    generator = torch.Generator().manual_seed(0)
    return (
        (torch.rand(_DRAWS, generator=generator, dtype=torch.float32) * 2 - 1).to(dtype).repeat(2)
    )
