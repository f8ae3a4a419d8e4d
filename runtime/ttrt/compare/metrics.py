"""How far one tensor is from another, taken as a whole."""

import math
from dataclasses import dataclass

import numpy as np

from ttrt.compare import loops
from ttrt.compare.loops import Array
from ttrt.tensor.shards import Shard

_CHUNK = 1 << 11  # The worst element is looked for in one chunk only.


@dataclass(frozen=True)
class Element:
    position: tuple[int, ...]
    actual: float
    expected: float

    @classmethod
    def at(cls, index: int, shape: tuple[int, ...], actual: Array, expected: Array) -> "Element":
        position = tuple(map(int, np.unravel_index(index, shape)))
        return cls(position, actual.item(index), expected.item(index))

    def __str__(self) -> str:
        return f"{list(self.position)} is {self.actual:.9g}, expected {self.expected:.9g}"


@dataclass(frozen=True)
class Metrics:
    """NaN and Inf are equal where both sides have the same, and otherwise infinitely far."""

    pcc: float = 1.0
    """Pearson correlation. Where a side is constant it is 1 for equal tensors and 0 for others."""
    correlates: bool = False
    """Whether both sides vary, so that `pcc` means something."""
    max_abs: float = 0.0
    max_rel: float = 0.0
    """Over the elements whose expected value is not zero."""
    scale: float = 0.0
    """The largest finite expected magnitude."""
    excess: float = 0.0
    """The largest error beyond `rtol * |expected|`: the `atol` that would pass."""
    differing: int = 0
    worst: Element | None = None

    @property
    def error(self) -> float:
        """The largest error, as a share of the largest expected magnitude."""
        return self.max_abs / self.scale if self.scale else math.inf if self.max_abs else 0.0


def measure(actual: Shard, expected: Shard, rtol: float = 0.0) -> Metrics:
    """Compare two tensors of one shape."""
    if not expected.numel():
        return Metrics()
    ours, theirs = loops.as_array(actual), loops.as_array(expected)
    if ours[0] == theirs[0] and np.array_equal(ours, theirs):
        low, high = float(theirs.min()), float(theirs.max())
        if math.isfinite(high - low):
            return Metrics(correlates=low < high, scale=max(abs(low), abs(high)))
    sums = _sums_by_chunk(ours, theirs, rtol)
    excess, max_abs, max_rel, scale = sums[:, :4].max(0).tolist()
    differing, *moments = sums[:, 4:].sum(0).tolist()
    worst = None
    if differing:
        start = _CHUNK * int(sums[:, 0 if excess else 1].argmax())
        chunk = slice(start, start + _CHUNK)
        at = _furthest(ours[chunk], theirs[chunk], rtol if excess else 0)
        worst = Element.at(start + at, expected.shape, ours, theirs)
    pcc = _correlation(len(ours), *moments)
    shown = 1.0 if not differing else 0.0 if pcc is None else pcc
    return Metrics(shown, pcc is not None, max_abs, max_rel, scale, excess, int(differing), worst)


def _sums_by_chunk(ours: Array, theirs: Array, rtol: float) -> Array:
    origin = ours.item(0), theirs.item(0)
    origin = origin if math.isfinite(sum(origin)) else (0.0, 0.0)
    whole, rest = divmod(len(ours), _CHUNK)
    sums = np.zeros((whole + 1, 10))
    for start, shape in (0, (whole, _CHUNK)), (whole, (1, rest)):
        if not all(shape):
            continue
        sides = (side[start * _CHUNK :][: math.prod(shape)] for side in (ours, theirs))
        first, second = (side.reshape(shape) for side in sides)
        loops.run(loops.flat_sums, (first, second, sums[start:]), float(rtol), *origin)
    return sums


@np.errstate(all="ignore")
def _furthest(ours: Array, theirs: Array, rtol: float) -> int:
    beyond = np.abs(ours.astype(np.float64) - theirs) - rtol * np.abs(theirs)
    alike = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return int(np.where(alike, -np.inf, beyond).argmax())  # A NaN counts as the largest.


def _correlation(count: int, x: float, y: float, xx: float, yy: float, xy: float) -> float | None:
    spreads = math.sqrt(max(xx - x * x / count, 0)) * math.sqrt(max(yy - y * y / count, 0))
    if not 0 < spreads < math.inf:
        return None
    return min(max((xy - x * y / count) / spreads, -1.0), 1.0)


def top1_agreement(actual: Shard, expected: Shard) -> tuple[int, int]:
    """In how many rows both sides put the same column first, a tie included; and of how many."""
    sides = [loops.as_array(side).reshape(-1, side.shape[-1]) for side in (actual, expected)]
    choices = [side.argmax(1) for side in sides]

    def ties(row: int) -> bool:
        # A constant row would tie with any choice.
        pairs = ((side[row], [choice[row] for choice in choices]) for side in sides)
        return any(values[a] == values[b] > values.min() for values, (a, b) in pairs)

    disputed = np.flatnonzero(choices[0] != choices[1]).tolist()
    return len(sides[0]) - sum(not ties(row) for row in disputed), len(sides[0])
