"""The one notion of close enough: an error, measured against the noise of rounding.

Noise is a tensor that says by about how much rounding moves each element. Control runs measure it,
and where there are none, it is estimated from the dtype.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch

from ttrt.ir.types import DType
from ttrt.tensor.shards import Shard

Steps = Mapping[DType, float]

STEPS: Steps = {
    DType.FLOAT32: 2.0**-17,  # Libraries differ by many of its true steps.
    DType.BFLOAT16: 2.0**-7,
    DType.BFLOAT8_B: 2.0**-6,
    DType.BFLOAT4_B: 2.0**-2,
}
"""One rounding, as a share of the value, or in a block float of the largest value near it."""

_LIMITS = {"whole": 1.0, "row": 2.5, "column": 2.5, "element": 3.0}
_CHANCE = 5.0  # By chance, a group of n elements may be further off: this, over the root of n.
_PRIOR = 4  # A row or column borrows this many elements' worth of noise from the whole.
_LONG_ROW = 64
_SAMPLES = 1024
_MASK = 1024  # This many times the small values of a tensor, a value is taken for a mask.
_LEAST_MASK = 64
WORKING_STEP = 2.0**-21  # Functions are worked out in float32, and their tails cancel.
TINY, HUGE = 2.0**-126, 1e30


def narrowest(*dtypes: DType) -> DType:
    """The least precise float type among `dtypes`; float32 if there is none."""
    return max(filter(STEPS.__contains__, dtypes), key=STEPS.__getitem__, default=DType.FLOAT32)


def precision_of(dtype: torch.dtype) -> DType:
    return DType.BFLOAT16 if dtype.is_floating_point and dtype.itemsize < 4 else DType.FLOAT32


def as_rows(values: Shard, infinite: float = 0) -> Shard:
    """A finite float32 matrix, whose rows are the last dimension. NaN becomes zero."""
    rows = values.reshape(-1, values.shape[-1] if values.dim() else 1).float()
    return rows if math.isfinite(rows.sum()) else rows.nan_to_num(0, infinite, infinite)


def difference(one: Shard, other: Shard, infinite: float = 0) -> Shard:
    return as_rows(one.to(torch.promote_types(one.dtype, torch.float32)) - other, infinite)


class Excess(NamedTuple):
    severity: float
    """The error as a multiple of its limit."""
    scope: str = ""
    """The broadest that is past its limit: the "whole", a "row", a "column" or an "element"."""
    position: int = 0
    """Of the worst element there, in row-major order."""


def excess(errors: Shard, noise: Shard) -> Excess:
    """The root mean square of the errors, in units of noise, is held to a limit in each scope."""
    squares = (errors / noise).square_().nan_to_num_(math.inf, math.inf)
    rows, columns = squares.mean(1, keepdim=True), squares.mean(0, keepdim=True)
    groups = dict(zip(_LIMITS, (rows.mean(), rows, columns, squares), strict=True))
    severities = {
        scope: math.sqrt(means.max())
        / (_LIMITS[scope] + _CHANCE * math.sqrt(means.numel() / squares.numel()))
        for scope, means in groups.items()
    }
    severity = max(severities.values())
    if severity <= 1:
        return Excess(severity)
    scope = next(scope for scope, each in severities.items() if each > 1)
    worst = squares.where(groups[scope] == groups[scope].max(), 0)
    return Excess(severity, scope, int(worst.argmax()))


def of_one_rounding(rows: Shard, step: float) -> Shard:
    """The least noise that values have. Small ones may have come from those around them."""
    sizes = rows.abs()
    around = usual(sizes, WORKING_STEP / step)
    return sizes.mul_(0.5).clamp_(min=around).mul_(step / 2).clamp_(min=TINY)


def usual(sizes: Shard, least: float = 0) -> Shard:
    """For each element, the magnitude that is usual in its row and its column.

    A column counts as at least that share of the others.
    """
    counted = unmasked(sizes)
    kept = sizes if counted is None else sizes * counted
    # The sum of a few masks overflows.
    by_row, by_column = (kept.mean(axis, keepdim=True).clamp_(max=HUGE) for axis in (1, 0))
    whole = by_row.mean().clamp(min=TINY)
    return by_row * ((by_column / whole).clamp_(min=least) if len(kept) > _PRIOR else 1)


def unmasked(sizes: Shard) -> Shard | None:
    """Where magnitudes are not far above the small ones. None stands for everywhere."""
    sample = sizes.reshape(-1)[:: sizes.numel() // _SAMPLES | 1]
    if not len(sample := sample[sample > 0]):
        return None
    bound = max(_MASK * float(sample.kthvalue(len(sample) // 10 + 1).values), _LEAST_MASK)
    return None if sizes.max() < bound else sizes < bound


def row_means(rows: Shard, counted: Shard | None) -> Shard:
    if counted is None:
        return rows.mean(1, keepdim=True)
    return (rows * counted).sum(1, keepdim=True) / counted.sum(1, keepdim=True).clamp(min=1)


class Spread:
    """How far control runs move each element of one tensor."""

    def __init__(self, actual: Shard, expected: Shard, step: float) -> None:
        sizes = torch.maximum(as_rows(actual).abs(), as_rows(expected).abs())
        self._classes = (sizes.view(torch.int32) >> 23).reshape(-1)  # The exponents.
        self._counted = unmasked(sizes)
        self.noise = self._usual = self._least = of_one_rounding(as_rows(expected), step)
        self._total, self._count = torch.zeros_like(sizes), 0
        self._offsets: list[Shard] = []

    def add(self, moves: Shard) -> None:
        """A few runs say little about one element, so it borrows from those that are like it:
        those of its size, of its row and of its column."""
        offsets = row_means(moves, self._counted)
        if self._offsets or (not self._count and self._move_as_one(moves, offsets)):
            self._offsets.append(offsets.abs())
            moves = moves - offsets
        self._total += moves.abs()
        self._count += 1
        own = self._total / self._count
        sums = torch.bincount(self._classes, own.reshape(-1).double())
        by_size = (sums / torch.bincount(self._classes).clamp(min=1)).cummax(0).values.float()
        pooled = by_size.clamp(min=TINY).index_select(0, self._classes).view_as(own)
        alive = (own > 0) | (self._classes.view_as(own) > 0)  # A ReLU's zeros tell nothing.
        for axis in 1, 0:
            moved, count = (x.sum(axis, keepdim=True) + _PRIOR for x in (own / pooled, alive))
            factors = moved / count
            pooled *= factors.clamp(min=factors.median()) if axis else factors
        # One that moves far more than its like, as amid the zeros of a ReLU, speaks for itself.
        pooled.clamp_(min=own.div_(_LIMITS["row"]))
        self.noise = self._usual = pooled.clamp_(min=self._least)

    def add_jumps(self, up: Shard, down: Shard) -> None:
        """From two runs with opposite noise. What does not move in opposite ways follows a
        decision, such as a comparison, that rounding could turn."""
        jumps = up + down
        squares = (self.apart_from_offsets(jumps) / self._usual).square_()
        in_rows = squares.mean(1, keepdim=True) > _LIMITS["row"] ** 2
        is_jump = in_rows | (squares > _LIMITS["element"] ** 2)
        self.noise = torch.maximum(self.noise, jumps.abs() * is_jump)

    def apart_from_offsets(self, errors: Shard) -> Shard:
        """Where whole rows move as one, as GPT-2's logits do, that would hide all else."""
        if not self._offsets:
            return errors
        own = torch.stack(self._offsets).mean(0)
        bound = (_LIMITS["element"] + _CHANCE) * own.clamp(min=own.mean())
        return errors - row_means(errors, self._counted).clamp(-bound, bound)

    def _move_as_one(self, moves: Shard, offsets: Shard) -> bool:
        counted = (moves if self._counted is None else moves * self._counted).double()
        share = offsets.double().square().mean() / counted.square().mean()
        return moves.shape[1] >= _LONG_ROW and bool(share > 0.25)
