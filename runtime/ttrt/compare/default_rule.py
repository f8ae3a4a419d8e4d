"""The default rule: judge each row against its own scale, leaving out masks and offsets.

verdict.md states it in full, with the error rates that benchmarks/verdict.py measures.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ttrt.compare import loops
from ttrt.compare.limits import DefaultLimits
from ttrt.compare.loops import Array
from ttrt.compare.metrics import Element
from ttrt.compare.rounding import ROUNDING_STEPS
from ttrt.ir.types import DType
from ttrt.tensor.shards import Shard

_SHORTEST_ROW = 8  # Fewer elements have no scale or offset of their own.
_UNDERFLOW = 2.0**-126
# Long sums, and one library's functions against another's, cost float32 many steps.
_STEPS = ROUNDING_STEPS | {DType.FLOAT32: 2.0**-17}


class Profile(NamedTuple):
    """Each row of the expected tensor. All but `threshold` leave its masks out."""

    threshold: Array  # The magnitude from which values are masks.
    length: Array
    offset: Array  # The mean.
    spread: Array  # The mean distance from the offset.
    size: Array  # The mean magnitude.
    largest: Array
    zeros: Array  # As a share of the row.

    def terms(self, scale: Array, precision: DType) -> Array:
        """For `loops.row_errors`. An element may be off by two steps of its type, at no cost."""
        step = _STEPS[precision]
        # A block float's step follows the largest value near it.
        least = _UNDERFLOW + step * self.largest * precision.is_block_float
        steps = np.full_like(scale, 2 * step)
        return np.array([self.threshold, self.length, self.offset, scale, steps, least]).T.copy()


class Errors(NamedTuple):
    shift: Array  # Of the offset. The next three leave it out.
    mean: Array
    gain: Array  # The growth of the spread.
    element: Array  # The worst, as a share of its own scale.
    mask: Array  # The worst, as a share of the mask.


class Figure(NamedTuple):
    """One way of being wrong, at its worst."""

    wording: str
    value: float
    limit: float
    row: int

    @property
    def severity(self) -> float:
        return abs(self.value) / self.limit

    def __str__(self) -> str:
        what = self.wording.format(
            share=_percent(abs(self.value)), direction="large" if self.value > 0 else "small"
        )
        return f"{what} (limit {_percent(self.limit)})"


class RowErrors:
    """Two tensors of one shape, whose NaN and Inf are alike, measured by the default rule."""

    @np.errstate(all="ignore")
    def __init__(self, actual: Shard, expected: Shard, limits: DefaultLimits) -> None:
        self._shape, self._limit = expected.shape, limits.row_error
        self._gain_limit, width = limits.gain, _row_length(expected.shape)
        ours, theirs = (loops.as_array(side).reshape(-1, width) for side in (actual, expected))
        count, centre = len(theirs), width >= _SHORTEST_ROW
        table, shared_columns = np.empty((count, 7)), width if count > 1 else 0
        columns = sum(loops.run(loops.describe_rows, (theirs, table), centre, shared_columns))
        rows = Profile(*table.T)
        typical = _median(rows.spread[rows.spread > 0])
        # A flat row is as noisy as its neighbours, and a zero says nothing of its own scale.
        scale = np.maximum(rows.spread, np.minimum(typical, rows.size)) + rows.zeros * typical
        scale += _UNDERFLOW
        terms, table = rows.terms(scale, limits.precision), np.empty((count, 5))
        loops.run(loops.row_errors, (ours, theirs, terms, table), centre, columns / count)
        errors = Errors(*table.T)

        self._mean, self._gain = _beyond_rounding(errors, rows, scale, limits.precision, centre)
        self._shift = errors.shift / (scale + np.maximum(abs(rows.offset), _shared(rows, typical)))
        self._element, self._mask = errors.element, errors.mask
        self._used = (rows.size > 0) | (errors.mean > 0)  # Not the empty rows of a cache.
        self._used_count = int(np.count_nonzero(self._used)) or 1
        self._rows, self._matrices = rows, (ours, theirs)
        self.mean = self._average(self._mean)
        """The mean error of rows, as a share of their scale."""
        figures = list(self._figures())
        self.severity = max(figure.severity for figure in figures)
        """The largest figure, as a multiple of its limit."""
        failing = (figure for figure in figures if figure.severity > 1)
        self.failure = next(failing, None)
        """The broadest way in which it is wrong."""

    def _figures(self) -> Iterator[Figure]:
        limit, usual = self._limit, _median(self._mean[self._used])
        doubt = self._doubt()
        overall = limit * doubt
        worst, shifted = int(self._mean.argmax()), int(abs(self._shift).argmax())
        gain = self._average(self._gain)
        scaled = Figure(
            "values vary on a scale {share} too {direction}", gain, self._gain_limit * doubt, worst
        )
        noisy = Figure("rows are off by {share} of their scale", self.mean, overall, worst)
        # Unrelated values have a gain of -1 too, but are further off than that explains.
        only_scaled = gain > -0.9 and self.mean <= 1.1 * abs(gain)
        yield from (scaled, noisy) if only_scaled else (noisy, scaled)
        shift = self._average(self._shift)
        yield Figure("values are {share} of their size too {direction}", shift, overall, shifted)
        # A model is far more sensitive in some rows than in most, so these limits are wide.
        for_a_row = np.full_like(self._mean, 8 * limit + 4 * usual)
        for_an_element = 8 * limit + 12 * np.maximum(self._mean, usual)
        for wording, values, allowed in (
            ("one row is off by {share} of its scale", self._mean, for_a_row),
            ("one row is {share} of its size too {direction}", self._shift, for_a_row),
            ("an element is off by {share} of its scale", self._element, for_an_element),
        ):
            row = int(abs(values / allowed).argmax())
            yield Figure(wording, float(values[row]), float(allowed[row]), row)
        row, mask = int(self._mask.argmax()), float(self._mask.max())
        yield Figure("a mask or a huge value is off by {share}", mask, 3 * limit, row)

    def _doubt(self) -> float:
        """An average is less sure over few rows, or where a few values make up most of a row."""
        rows = self._rows
        peak_share = rows.largest.sum() / max((rows.size * rows.length).sum(), _UNDERFLOW)
        for_one_row = min(0.3 + 3 * math.sqrt(max(peak_share, 0)), 1)
        return 1 + for_one_row / math.sqrt(self._used_count)

    def _average(self, values: Array) -> float:
        return float(values[self._used].sum()) / self._used_count

    @np.errstate(all="ignore")
    def worst_in(self, row: int) -> Element:
        ours, theirs = (matrix[row].astype(np.float64) for matrix in self._matrices)
        masked = abs(theirs) >= self._rows.threshold[row]
        wrong_mask = self._mask[row] > 3 * self._limit
        errors = np.where(masked == wrong_mask, np.nan_to_num(abs(ours - theirs)), -1)
        return Element.at(row * len(ours) + int(errors.argmax()), self._shape, *self._matrices)


def _beyond_rounding(
    errors: Errors, rows: Profile, scale: Array, precision: DType, centred: bool
) -> tuple[Array, Array]:
    """Each row's error and gain, as shares of its scale, less what its own rounding explains."""
    step = _STEPS[precision]
    rounding = step / 2 * rows.size + _UNDERFLOW
    if centred:  # It can flatten a row that varies by only a step or two.
        rounding = np.maximum(rounding, 3 * rounding - rows.spread)
    blur = share = rounding / scale
    if precision.is_block_float:  # Its steps follow the largest value nearby, and may truncate.
        share = np.maximum(share, step / 4 * np.minimum(rows.largest, 16 * rows.size) / scale)
    else:  # It widens the spread a little, and over few elements it does not average out.
        blur = share * np.minimum(share / 2 + 2 / math.sqrt(rows.length.sum()), 1)
    mean = np.sqrt(np.maximum((errors.mean / scale) ** 2 - share**2, 0))
    gain = errors.gain / scale
    return mean, np.copysign(np.maximum(abs(gain) - blur, 0), gain)


def _row_length(shape: tuple[int, ...]) -> int:
    """The last dimension, with as many before it as make a row long enough."""
    length = 1
    for size in reversed(shape):
        length *= size if length < _SHORTEST_ROW else 1
    return length


def _shared(rows: Profile, typical: float) -> float:
    """An offset that most rows have, as GPT-2's logits do, is as noisy where it nears zero."""
    offsets = abs(rows.offset)
    return max(_median(offsets[offsets < 256 * typical]) - 2 * typical, 0)


def _median(values: Array) -> float:
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle]) if len(values) else 0.0


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share < 10 else f"{share:.3g} times"
