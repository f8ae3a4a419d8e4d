"""The circular functions and asinh, by the steps and coefficients of ttnn 0.81.1."""

import math

import numpy as np

from ttrt.card.tensix.functions.powers import LN2, inverse_root_seed, log1p, sqrt
from ttrt.card.tensix.functions.unit import (
    Floats,
    Unit,
    algorithm,
    below,
    bits,
    floats,
    hexadecimal,
    is_odd,
    with_sign,
)

_HALF_PI_PARTS = hexadecimal("1.92 1.fbp-12 1.51p-22 1.0b4612p-34")
_SINE = hexadecimal("1.5dc908p-19 -1.9f70fp-13 1.110edap-7 -1.55554cp-3")
_TANGENT = hexadecimal(
    "1.fa9f82p-9 1.2b404p-10 1.4787dp-7 1.620abcp-6 1.ba5716p-5 1.111072p-3 1.555556p-2"
)
_ASIN = hexadecimal("1.9ep-5 1.364p-6 1.7dcp-5 1.329a74p-4 1.55578cp-3")
_ACOS = hexadecimal("1.83p-5 1.cap-8 1.158p-5 1.6acp-5 1.33411ep-4 1.555552p-3")
_ATAN_HIGH_TERMS = "1.01cp-8 -1.4bcp-6 1.93p-5 -1.48cp-4 1.bd4p-4 -1.24p-3"
_ATAN = hexadecimal(f"{_ATAN_HIGH_TERMS} 1.999384p-3 -1.555552p-2")
_ATAN2 = hexadecimal(f"{_ATAN_HIGH_TERMS} 1.99938ap-3 -1.555558p-2")
_NARROW_ATAN2 = hexadecimal("-1.de8p-5 1.668p-3 -1.54p-2")
_ASINH = 4.375355784e-3, -1.484858524e-2, 2.785361186e-2, -4.417778924e-2, 7.495806366e-2
_ASINH_LOW_TERMS = -1.666652262e-1, 1
_HALF_PI = math.pi / 2


def _angle(unit: Unit, x: Floats, quarter_turns: Floats) -> Floats:
    """Wormhole rounds the first product, which is not exact from about 2**16 quarter turns."""
    first, *rest = _HALF_PI_PARTS
    return unit.reduced(unit.less_product(x, quarter_turns, first), quarter_turns, *rest)


def _sine(unit: Unit, x: Floats, half_turns: Floats, quarter_turns: Floats) -> Floats:
    angle = _angle(unit, x, quarter_turns)
    angle = np.where(is_odd(half_turns), -angle, angle)
    square = angle * angle
    return unit.mad(unit.polynomial(square, *_SINE), unit.times(angle, square), angle)


@algorithm
def sin(unit: Unit, x: Floats) -> Floats:
    half_turns = unit.whole_product(x, 1 / math.pi)
    return _sine(unit, x, half_turns, half_turns * 2)


@algorithm
def cos(unit: Unit, x: Floats) -> Floats:
    half_turns = unit.whole_product(unit.mad(x, 1 / math.pi, 0.5), 1)
    return _sine(unit, x, half_turns, unit.mad(half_turns, 2, -1))


@algorithm
def tan(unit: Unit, x: Floats) -> Floats:
    quarter_turns = unit.whole_product(x, 2 / math.pi)
    angle = _angle(unit, x, quarter_turns)
    series = unit.polynomial(angle * angle, *_TANGENT) * (angle * angle)
    tangent = unit.mad(series, angle, angle)
    lost = unit.mad(series, angle, angle - tangent)
    inverse = -unit.reciprocal(tangent, 0)
    if not unit.wormhole:
        inverse = unit.mad(inverse, unit.mad(tangent, inverse, 1), inverse)
    error = unit.mad(lost, inverse, unit.mad(tangent, inverse, 1))
    return np.where(is_odd(quarter_turns), unit.mad(error, inverse, inverse), tangent)


def _arcsine(unit: Unit, x: Floats, terms: list[float]) -> tuple[Floats, Floats]:
    """Of |x|, or near 1 of the half angle that is left to a right angle; and where it is that."""
    is_near_one = ~below(np.abs(x), 0.5625)
    sine = np.where(is_near_one, sqrt(unit, (1 - np.abs(x)) / 2), np.abs(x))
    square = sine * sine
    return unit.mad(unit.polynomial(square, *terms) * square, sine, sine), is_near_one


@algorithm
def asin(unit: Unit, x: Floats) -> Floats:
    angle, is_near_one = _arcsine(unit, x, _ASIN)
    return with_sign(np.where(is_near_one, _HALF_PI - 2 * angle, angle), x)


@algorithm
def acos(unit: Unit, x: Floats) -> Floats:
    angle, is_near_one = _arcsine(unit, x, _ACOS)
    far_end = np.where(np.signbit(x), _HALF_PI - angle, angle) * 2
    return np.where(is_near_one, far_end, _HALF_PI - with_sign(angle, x))


def _positive_reciprocal(unit: Unit, x: Floats) -> Floats:
    inverse = floats(0x7EF392E0 - bits(x)) if unit.wormhole else unit.reciprocal(x, 0)
    inverse = unit.mad(inverse, unit.mad(-x, inverse, 1), inverse)
    error = unit.mad(-x, inverse, 1)
    return unit.mad(inverse, unit.mad(error, error, error) if unit.wormhole else error, inverse)


@algorithm
def atan(unit: Unit, x: Floats) -> Floats:
    size = np.abs(x)
    slope = np.select([size >= 2**26, size >= 1], [0, _positive_reciprocal(unit, size)], size)
    square = slope * slope
    angle = unit.mad(unit.polynomial(square, *_ATAN), square * slope, slope)
    return with_sign(np.where(size >= 1, _HALF_PI - angle, angle), x)


@algorithm
def atan2(unit: Unit, y: Floats, x: Floats) -> Floats:
    least, most = np.minimum(np.abs(x), np.abs(y)), np.maximum(np.abs(x), np.abs(y))
    slope = least * unit.reciprocal(most, 2 if unit.wide else 0)
    square = slope * slope
    series = unit.polynomial(square, *(_ATAN2 if unit.wide else _NARROW_ATAN2))
    angle = unit.mad(series * square, slope, slope)
    cases = bits(most) == 0, least == most, least == np.abs(x)
    angle = np.select(cases, [0, _HALF_PI / 2, _HALF_PI - angle], angle)
    angle = with_sign(unit.rounded(np.where(np.signbit(x), math.pi - angle, angle)), y)
    return np.where(np.isnan(most), np.nan, angle)


@algorithm
def asinh(unit: Unit, x: Floats) -> Floats:
    size, square = np.abs(x), x * x
    radicand = unit.mad(x, x, 1)
    inverse = inverse_root_seed(radicand)
    for _ in range(3):
        inverse = inverse * unit.less_product(1.5, radicand / 2 * inverse, inverse)
    root = radicand * inverse
    root = unit.mad(unit.less_product(radicand, root, root) / 2, inverse, root)
    is_huge = ~below(size, 2**28)
    excess = unit.mad(square, _positive_reciprocal(unit, root + 1), size)
    logarithm = log1p(unit, np.where(is_huge, size - 1, excess))
    small = size * unit.polynomial(square, *_ASINH, *_ASINH_LOW_TERMS)
    return with_sign(np.select([size < 0.75, is_huge], [small, logarithm + LN2], logarithm), x)
