"""Move the values that an op rounds, at random, by about as much as its rounding could."""

import math
import random
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch.nn import functional

from ttrt.arithmetic.base import Arithmetic
from ttrt.compare.noise import HUGE, STEPS, WORKING_STEP, Steps, narrowest
from ttrt.ir.program import Op
from ttrt.ir.specs import Work, spec_of
from ttrt.ir.types import DType, Shape
from ttrt.tensor.block_float import Packed
from ttrt.tensor.shards import Shard, Shards, distinct, map_shards, zip_shards

_CHIP_STEPS: Steps = {**STEPS, DType.FLOAT32: 2.0**-9, DType.BFLOAT16: 2.0**-6}
"""The matrix unit keeps 10 bits of a float32, and sums bfloat16 in bfloat16."""

_DRAWS = 131_071  # A prime, so that their period fits no shape.
_BLOCK = 16


class Rounding(NamedTuple):
    """Where an op can round."""

    result: DType | None = None
    """The type that its result is rounded to, if it is."""
    terms: int = 0
    """How many terms it sums, if it does."""
    operands: DType = DType.FLOAT32
    """The narrowest type among those terms."""
    is_product: bool = False
    """Whether its terms lie along the last dimension, with the same weights for every row."""
    orders: bool = False
    """Whether it gives the positions of values, with equal ones in any order."""
    cancels: bool = False
    """Whether it takes a difference from one, so that it errs by a share of its operand."""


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
        return Rounding(coarsest, cancels=spec.cancels)
    if spec.weight:
        return Rounding(made, spec.weight[1](op), read, not op.fields.get("transpose_a"))
    return Rounding(coarsest, terms_of(op.operands[0].shape, targets[0].shape), read)


def terms_of(operand: Shape, result: Shape) -> int:
    """About how many elements of an operand are summed for one of the result."""
    return max(math.prod(operand) // max(math.prod(result), 1), *operand[-1:], 1)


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
        start = self._random.randrange(_DRAWS)  # The same on each device, so that replicas agree.
        if rounding.orders and abs(self.gain) > 1:
            return map_shards(lambda x: self._untied(x, start), first)
        if not rounding.terms:
            return first
        # A block float's step follows the largest value in the block, about twice the usual one.
        step = self._step(rounding.operands, rounding.terms) * (
            1 + rounding.operands.is_block_float
        )

        def moved(x: Shard) -> Shard:
            if not _can_move(x) or _counts(x):
                return x
            # A rounded weight errs alike in every row, which no later mean averages out.
            return _shifted(
                x, x, _draws(x[(0,) * (x.dim() - 1)] if rounding.is_product else x, start), step
            )

        return map_shards(moved, first)

    def after(self, rounding: Rounding, operands: Sequence[Shards], result: Shards) -> Shards:
        if not (dtype := rounding.result):
            return result
        start, step = self._random.randrange(_DRAWS), self._step(dtype, rounding.terms)

        def moved(x: Shard) -> Shard:
            read = (y for each in operands for y in distinct(each))
            if not _can_move(x) or (_counts(x) and all(map(_counts, read))):
                return x
            sizes = _largest_in_block(x) if dtype.is_block_float else x
            return _shifted(x, sizes, _draws(x, start), step)

        def cancelled(x: Shard, operand: Shard) -> Shard:
            return _shifted(x, operand.to(x.dtype), _draws(x, start), self.gain * WORKING_STEP)

        result = map_shards(moved, result)
        return zip_shards(cancelled, result, operands[0]) if rounding.cancels else result

    def _step(self, dtype: DType, terms: int) -> float:
        """Sums are kept in float32, whose error grows with the root of their length."""
        return self.gain * max(self.steps[dtype], 2.0**-23 * math.sqrt(terms))

    def _untied(self, x: Shard, start: int) -> Shard:
        if not x.is_floating_point():
            return x
        sizes = x.abs().clamp(1 / HUGE, HUGE) * torch.finfo(x.dtype).eps
        return torch.addcmul(x, sizes, _draws(x, start), value=self.gain)


def _can_move(x: Shard) -> bool:
    """A packed weight or cache is moved in the op that reads it."""
    return x.is_floating_point() and x.numel() > 0 and not isinstance(x, Packed)


def _shifted(x: Shard, sizes: Shard, draws: Shard, step: float) -> Shard:
    shifted = torch.addcmul(x, sizes, draws, value=step)
    return shifted if abs(shifted.sum()) < HUGE else shifted.where(sizes.abs() < HUGE, x)


def _counts(x: Shard) -> bool:
    """Whether all are whole numbers that the type holds exactly, as masks and positions are."""
    if not _can_move(x):
        return not isinstance(x, Packed)
    if not float(x[(-1,) * x.dim()]).is_integer():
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
