"""The loops over elements that metrics and the default rule need.

Each takes matrices, and writes one line of `out` for each of their rows. They are plain Python
that numba compiles, and threads share the rows. Maxima are taken over the bits of magnitudes, as
integers, which vectorises where a float maximum does not, and puts NaN above Inf.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch

from ttrt.tensor.shards import Shard
from ttrt.tensor.threads import share_out

Array = np.ndarray[Any, Any]
_T = TypeVar("_T")

_WORTH_A_THREAD = 1 << 15  # Elements.
_LEAST_MASK = 64.0
_MASK_GAP = 16.0  # How many times a mask exceeds all else in its row.
_MASK_WIDTH = 1 / 32  # Values this close are one mask, with scores added to it.
_MASK_LEVELS = 4  # Masks add up, as a causal one and one for padding do.


def as_array(values: Shard) -> Array:
    """Flat, in float32 where that is exact, and otherwise in float64."""
    if values.dtype not in (torch.float32, torch.float64):
        values = values.float() if values.is_floating_point() else values.double()
    return values.contiguous().numpy().reshape(-1)


class Runner:
    """Interprets loops until that has taken about as long as importing numba would."""

    def __init__(self, elements: float = 100_000) -> None:
        self._elements_left = elements

    def __call__(self, loop: Callable[..., _T], by_row: Sequence[Array], *more: object) -> list[_T]:
        """Each thread takes some rows of all that is `by_row`. Gives what they return, in order."""
        matrix = by_row[0]
        self._elements_left -= matrix.size
        if self._elements_left > 0:
            with np.errstate(all="ignore"):
                return [loop(*by_row, *more)]
        compiled, returned = _compiled(loop), {}

        def take(rows: range) -> None:
            parts = (array[rows.start : rows.stop] for array in by_row)
            returned[rows.start] = compiled(*parts, *more)

        share_out(take, range(len(matrix)), max(matrix.size // _WORTH_A_THREAD, 1))
        return [returned[start] for start in sorted(returned)]


run = Runner()


@cache
def _compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    return _compiler()(loop)


@cache
def _compiler() -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    from numba.extending import register_jitable

    from ttrt.tensor.jit import kernel

    options = {"fastmath": {"reassoc", "nsz"}, "error_model": "numpy"}
    for helper in (_bits, _value, _largest_below, _mask_threshold):
        register_jitable(**options)(helper)
    return kernel(**options)


def _bits(magnitude: Any) -> Any:
    return np.float64(magnitude).view(np.int64)


def _value(bits: Any) -> Any:
    return np.int64(bits).view(np.float64)


def flat_sums(
    actual: Array, expected: Array, out: Array, rtol: float, x0: float, y0: float
) -> None:
    """What `Metrics` is made of. Moments are about (x0, y0), so that they keep their digits."""
    for row in range(len(actual)):
        ours, theirs = actual[row], expected[row]
        excess = largest = ratio = scale = differing = 0
        x = y = xx = yy = xy = 0.0
        for at in range(len(ours)):
            a, e = np.float64(ours[at]), np.float64(theirs[at])
            finite = (abs(a) < np.inf) & (abs(e) < np.inf)
            alike = (a == e) | ((a != a) & (e != e))
            error = abs(a - e) if finite else 0.0 if alike else np.inf
            a, e = a if finite else np.float64(0), e if finite else np.float64(0)
            beyond = error - rtol * abs(e)
            excess = max(excess, _bits(beyond if beyond > 0 else 0.0))
            largest, scale = max(largest, _bits(error)), max(scale, _bits(abs(e)))
            ratio = max(ratio, _bits(error / abs(e) if e != 0 else 0.0))
            differing += 0 if alike else 1
            a, e = a - x0, e - y0
            x, y, xx, yy, xy = x + a, y + e, xx + a * a, yy + e * e, xy + a * e
        out[row, :4] = _value(excess), _value(largest), _value(ratio), _value(scale)
        out[row, 4:] = float(differing), x, y, xx, yy, xy


def _largest_below(values: Array, bound: float) -> Any:
    """The largest magnitude below `bound`, or -1 if there is none."""
    largest, limit = -1, _bits(bound)
    for at in range(len(values)):
        size = _bits(abs(np.float64(values[at])))
        largest = max(largest, size if size < limit else -1)
    return _value(largest) if largest >= 0 else -1.0


def _mask_threshold(values: Array, largest: float) -> float:
    """The magnitude from which values are masks: a few huge ones, far above all others."""
    for _ in range(min(_MASK_LEVELS, (len(values) - 1) // 2)):
        if largest < _LEAST_MASK:
            break
        threshold = largest * (1 - _MASK_WIDTH)
        rest = _largest_below(values, threshold)
        if 0 <= rest * _MASK_GAP <= largest:
            return threshold
        largest = rest
    return np.inf


def describe_rows(expected: Array, out: Array, centre: bool, width: int) -> Array:
    """The fields of a `Profile`. Gives the summed sizes of `width` columns, in rows' spreads."""
    columns = np.zeros(width)
    for row in range(len(expected)):
        values = expected[row]
        largest = _largest_below(values, np.inf)
        threshold = _mask_threshold(values, largest)
        if threshold < np.inf:
            largest = _largest_below(values, threshold)
        unmasked = zeros = 0
        total = size = spread = 0.0
        for at in range(len(values)):
            e = np.float64(values[at])
            kept = abs(e) < threshold
            unmasked, zeros = unmasked + (1 if kept else 0), zeros + (1 if e == 0 else 0)
            value = e if kept else 0.0
            total, size = total + value, size + abs(value)
        count = float(max(unmasked, 1))
        offset = total / count if centre else 0.0
        for at in range(len(values)):
            e = np.float64(values[at])
            spread += abs(e - offset) if abs(e) < threshold else 0.0
        spread /= count
        weight = 1 / spread if spread > 1e-300 else 0.0
        for at in range(len(columns)):
            e = np.float64(values[at])
            columns[at] += abs(e - offset) * weight if abs(e) < threshold else 0.0
        out[row] = threshold, count, offset, spread, size / count, largest, zeros / count
    return columns


def row_errors(
    actual: Array, expected: Array, terms: Array, out: Array, centre: bool, columns: Array
) -> None:
    """The fields of `default_rule.Errors`. `terms` has what `default_rule.Profile.terms` gives."""
    for row in range(len(actual)):
        ours, theirs = actual[row], expected[row]
        threshold, count, offset, scale, resolution, least = terms[row]
        shift = total = gain = 0.0
        for at in range(len(ours) if centre else 0):
            e = np.float64(theirs[at])
            shift += ours[at] - e if abs(e) < threshold else 0.0
        shift /= count
        element = mask = 0
        for at in range(len(ours)):
            e = np.float64(theirs[at])
            kept, raw, distance = abs(e) < threshold, ours[at] - e, abs(e - offset)
            error = raw - shift if kept else 0.0
            total += abs(error)
            gain += error if e > offset else -error if e < offset else 0.0
            beyond = abs(error) - resolution * abs(e) - least
            wide = scale * columns[at] if len(columns) else 0.0
            own = scale + distance
            share = beyond / (wide if wide > own else own) if kept else abs(raw / e)
            element = max(element, _bits(share if kept & (share > 0) else 0.0))
            mask = max(mask, _bits(share if (not kept) & (share > 0) else 0.0))
        out[row] = shift, total / count, gain / count, _value(element), _value(mask)
