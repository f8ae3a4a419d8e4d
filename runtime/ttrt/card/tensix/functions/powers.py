"""Exponentials, logarithms, roots and powers, by the steps and coefficients of ttnn 0.81.1."""

import math

import numpy as np

from ttrt.card.tensix.functions.unit import (
    Floats,
    Unit,
    Words,
    algorithm,
    below,
    bits,
    clamped,
    exponent,
    floats,
    flushed,
    hexadecimal,
    is_odd,
    nearest,
    with_exponent,
)
from ttrt.card.tensix.words import FRACTION, MAGNITUDE

LN2, LOG2_E = math.log(2), 1.442695
_LN2_PARTS = 0.693145752, 1.42860677e-6
_EXP = 1.37805939e-3, 8.37312452e-3, 4.16695364e-2, 1.66664720e-1, 4.99999851e-1, 1, 1
_EXPM1 = 1.974105835e-4, 1.393107930e-3, 8.333439939e-3, 4.166680202e-2, 1.666667163e-1, 0.49999997
_EXP2_OF_FRACTION = 4.791750143340323e-15, 7.839635491371155e-8, 1.0017248
_LOG = hexadecimal(
    "-1.92cp-5 1.b84p-4 -1.0c4p-3 1.274p-3 -1.55p-3 1.998p-3 -1.00001ap-2 1.555572p-2 -1p-1"
)
_ROUGH_LOG = hexadecimal("2.44734p-4 -d.e712ap-4 2.4f5388 -1.952992")
_CUBE_ROOT = hexadecimal("1.04cdb2p-1 -1.403e6c 1.c09806")
_LARGEST_WHOLE_POWER = 32767


def _times_two_to(x: Floats, power: Floats) -> Floats:
    return flushed(np.ldexp(x, np.clip(power, -300, 300).astype(np.int32)))


def _where_ordinary(values: Floats, truth: Floats) -> Floats:
    """The kernels test for the operands whose result is zero or not finite."""
    return np.where(np.isfinite(truth) & (truth != 0), values, truth)


@algorithm
def exp(unit: Unit, x: Floats) -> Floats:
    """For bfloat16, a quadratic between powers of two. The caller rounds it."""
    if not unit.wide:
        fixed = (clamped(unit.mad(x, LOG2_E, 127), 0, 255) * 2**23).astype(np.int32)
        fraction = unit.polynomial((fixed & FRACTION).astype(np.float32), *_EXP2_OF_FRACTION)
        return with_exponent(fraction, (fixed >> 23) - 127)
    x = np.clip(x, -200, 200)
    count = nearest(x * LOG2_E, 300)
    return _times_two_to(unit.polynomial(unit.reduced(x, count, *_LN2_PARTS), *_EXP), count)


@algorithm
def expm1(unit: Unit, x: Floats) -> Floats:
    x = np.clip(x, -80, 90)
    count = unit.whole_product(x, LOG2_E)
    rest = unit.reduced(x, count, *_LN2_PARTS)
    first = np.where(count == 1, rest + 0.5, rest)
    small = unit.mad(unit.polynomial(rest, *_EXPM1), rest * rest, first)
    scale = _times_two_to(np.ones_like(x), count - 1)
    offset = scale - 0.5
    half = np.where(count == 1, small, unit.mad(small, scale, scale - offset - 0.5) + offset)
    return np.select([count == 0, count > 128], [small, np.inf], half * 2)


def _octave(x: Floats) -> Words:
    """What to take from the bits of `x` to bring it between 0.75 and 1.5."""
    return np.asarray(bits(x) - bits(0.75) & ~FRACTION)


def _logarithm(unit: Unit, excess: Floats, octave: Words) -> Floats:
    series = unit.mad(unit.polynomial(excess, *_LOG), excess * excess, excess)
    return unit.mad((octave >> 23).astype(np.float32), LN2, series)


@algorithm
def log(unit: Unit, x: Floats) -> Floats:
    x = flushed(x)
    octave = _octave(x)
    return _where_ordinary(_logarithm(unit, floats(bits(x) - octave) - 1, octave), np.log(x))


@algorithm
def log1p(unit: Unit, x: Floats) -> Floats:
    octave = _octave(x + 1)
    excess = floats(bits(x) - octave) + unit.mad(-0.25, floats(bits(-4) - octave), -1)
    return _where_ordinary(_logarithm(unit, excess, octave), np.log1p(x + 0))


def inverse_root_seed(x: Floats) -> Floats:
    return floats(0x5F1110A0 - (bits(x) >> 1 & MAGNITUDE))


def _roots(unit: Unit, x: Floats) -> tuple[Floats, Floats, Floats]:
    """Estimates of the root and of its inverse, and how far their product is below 1."""
    inverse = inverse_root_seed(x)
    product = -inverse * (x * inverse)
    inverse = inverse * unit.mad(product, product + 2.2533049, 2.2825186)
    return x * inverse, inverse, unit.mad(-inverse, x * inverse, 1)


@algorithm
def sqrt(unit: Unit, x: Floats) -> Floats:
    root, _, error = _roots(unit, x)
    return _where_ordinary(unit.mad(error, root / 2, root), np.sqrt(flushed(x)))


@algorithm
def rsqrt(unit: Unit, x: Floats) -> Floats:
    _, inverse, error = _roots(unit, x)
    return _where_ordinary(unit.mad(error, inverse / 2, inverse), 1 / np.sqrt(flushed(x)))


@algorithm
def cbrt(unit: Unit, x: Floats) -> Floats:
    size = np.abs(x)
    seed = unit.mad(bits(size).astype(np.float32), -1 / 768, 13929516)
    inverse = floats(bits(seed) << 8)
    inverse = inverse * unit.polynomial(size * inverse * (inverse * inverse), *_CUBE_ROOT)
    root = flushed(size) * (inverse * inverse)
    correction = unit.mad(unit.mad(root, inverse, -1), -1 / 3, 1)
    return unit.times(np.copysign(root, x), correction * correction)


@algorithm
def reciprocal(unit: Unit, x: Floats) -> Floats:
    if unit.wormhole:
        return unit.reciprocal(x)
    estimate = unit.reciprocal(x, 0)
    error = unit.mad(-x, estimate, 1)
    series = unit.mad(unit.mad(error, error, error), error, error)
    return unit.mad(clamped(series, -np.inf, 1), estimate, estimate)


def _rough_power(unit: Unit, base: Floats, power: Floats) -> Floats:
    """A cubic gives the logarithm to 1e-3, so the error grows with the power."""
    series = unit.polynomial(with_exponent(np.abs(base), 0), *_ROUGH_LOG)
    log2 = power * unit.mad(series, LOG2_E, exponent(base).astype(np.float32))
    fixed = clamped(log2, -127, np.inf) * 2**23 + 127 * 2**23
    words = np.fmin(fixed.astype(np.float64), MAGNITUDE).astype(np.int32)
    first, second = (((words & FRACTION) + term).astype(np.float32) for term in (0xF94EE7, 0x560E))
    fraction = (first * 0.40196114e-7 * second).astype(np.int32)
    return unit.rounded(floats(words & ~FRACTION | fraction & FRACTION))


def _log2_of_power(
    unit: Unit, base: Floats, power: Floats, slope: float, offset: float
) -> tuple[Floats, Floats]:
    """Its whole part and its fraction. `slope` and `offset` give the first guess at a quotient."""
    is_high = with_exponent(np.abs(base), 0) >= np.float32(math.sqrt(2))
    octave = (exponent(base) + is_high).astype(np.float32)
    mantissa = with_exponent(np.abs(base), -is_high.astype(np.int32))
    inverse = unit.mad(slope, mantissa + 1, offset)
    for _ in range(3):
        inverse = inverse * unit.less_product(2, mantissa + 1, inverse)
    ratio = (mantissa - 1) * inverse
    ln = ratio * unit.polynomial(ratio * ratio, *(1 / n for n in range(11, 0, -2))) * 2
    spread = power * 4097  # Splits the power in halves, whose products with `octave` are exact.
    leading = spread - (spread - power)
    high, low = leading * octave, unit.mad(power - leading, octave, power * (ln * LOG2_E))
    total = high + low
    whole = np.rint(total)
    fraction = total - whole + (low - (total - high))
    return whole, np.where(np.abs(whole) > 300, 0, fraction)


def _signed_power(size: Floats, base: Floats, power: Floats, at_pole: float) -> Floats:
    whole = nearest(power, _LARGEST_WHOLE_POWER)
    size = np.where((base == 0) & (power != 0), np.where(power < 0, at_pole, size * 0), size)
    is_whole = bits(whole + 0) == bits(power)
    negated = np.where(is_whole, np.where(is_odd(whole), -size, size), np.nan)
    return np.where(np.signbit(base) & ((base != 0) | (power == 0) | is_whole), negated, size)


@algorithm
def pow_tensor(unit: Unit, base: Floats, power: Floats) -> Floats:
    if not unit.wide:
        return _signed_power(_rough_power(unit, base, power), base, power, np.nan)
    whole, fraction = _log2_of_power(unit, base, power, -0.2426406871192851, 1)
    return _signed_power(_times_two_to(exp(unit, fraction * LN2), whole), base, power, np.inf)


@algorithm
def pow_scalar(unit: Unit, base: Floats, rhs: float) -> Floats:
    if rhs in (0, 1, 2, 3):  # Plain products, which a narrow Dst truncates.
        return math.prod([base] * int(rhs), start=np.ones_like(base)) + 0
    power = np.full_like(base, rhs)
    if not unit.wide:
        return _signed_power(_rough_power(unit, base, power), base, power, np.nan)
    whole, fraction = _log2_of_power(unit, base, power, -0.244, 1.003)
    ln = unit.mad(fraction, 0.693359375, fraction * -2.12194440e-4)
    series = unit.polynomial(ln, *(1 / math.factorial(n) for n in range(7, -1, -1)))
    return _signed_power(_times_two_to(series, whole), base, power, np.nan)


@algorithm
def remainder(unit: Unit, x: Floats, y: Floats) -> Floats:
    """The quotient is corrected once, which is too little from about 2**22."""
    rest = unit.less_product(x, np.floor(unit.times(x, unit.reciprocal(y))), y)
    rest = np.where((rest != 0) & (np.signbit(rest) != np.signbit(y)), rest + y, rest)
    is_over = (np.signbit(x) == np.signbit(y)) & ~below(np.abs(rest), np.abs(y))
    is_over &= np.signbit(rest) == np.signbit(y)
    return unit.rounded(np.where(bits(y) == 0, np.nan, np.where(is_over, rest - y, rest)))
