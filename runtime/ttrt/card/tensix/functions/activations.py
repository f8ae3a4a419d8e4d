"""Activations and the error function, by the steps and coefficients of ttnn 0.81.1."""

import math
from functools import partial, reduce

import numpy as np

from ttrt.card.tensix.functions.powers import LN2, LOG2_E, exp
from ttrt.card.tensix.functions.unit import (
    Floats,
    Unit,
    algorithm,
    below,
    bits,
    clamped,
    floats,
    flushed,
    nearest,
    with_sign,
)

# fmt: off
# A quotient of polynomials is its numerator's terms, then its denominator's.
_ERF = (
    (-2.8632063387e-10, 2.7384647439e-8, 1.7678321456e-5, 6.1307044234e-4, 5.6230435148e-3,
     6.2133435160e-2, 2.1477432549e-1, 1.1283791065),
    (-6.7350725691e-12, -3.5153888689e-9, 1.3156344494e-6, 1.3179056987e-4, 1.9545555115e-3,
     1.9642570987e-2, 1.2961706519e-1, 5.2367275953e-1, 1),
)
_NARROW_ERF = (
    (7.4481184425e-4, 4.5400281738e-2, 2.7609212279e-1, 1.1280932447),
    (2.4813862145e-5, 8.2844606784e-3, 1.3675764810e-1, 5.7439188334e-1, 1),
)
_ERFC = (
    (1.3746744953e-2, -1.5691982210e-1, 6.8185544014e-1, -1.3375675678, 1.0000233650),
    (2.8375532478e-2, 2.5104774162e-2, -3.4568668343e-3, 4.3667086959e-1, -2.0801517367e-1, 1),
)
_ERFC_TAIL = (
    (-4.7387182178e-8, 9.1439767402e-7, -6.6162156145e-6, 2.1275576728e-5, -2.5655237550e-5),
    (-2.1375391632e-2, 1.2677097321e-1, -1.3888636231e-1, -2.0572184026e-1, -1.6457208991e-1, 1),
)
_GELU_SLOPE = (
    4.2734988881e-9, -2.3764030743e-7, 6.0921474869e-6, -9.7448595625e-5, 1.1061388068e-3,
    -9.4142099842e-3, 5.9766173363e-2, -2.6593554020e-1, 7.9788309336e-1,
)
# The approximate GELU is x / 2 plus a line in |x|: where each starts, its slope and its offset.
_GELU_LINES = np.array([
    (0, 0.5, 1, 1.5, 2, 3),
    (0.1928, 0.4939, 0.6188, 0.6099, 0.5402, 0.5),
    (-0.00010443, -0.1604, -0.2795, -0.2635, -0.1194, 0),
], np.float16).astype(np.float32)
# fmt: on
_TANH = 1.974105835e-4, 1.393318176e-3, 8.331298828e-3, 4.166680202e-2, 1.666667163e-1, 0.5
_GELU_CUBIC, _GELU_SCALE = 0.044715, math.sqrt(2 / math.pi)


@algorithm
def erf(unit: Unit, x: Floats) -> Floats:
    x = clamped(x, -10, 10)
    top, bottom = (unit.polynomial(x * x, *terms) for terms in (_ERF if unit.wide else _NARROW_ERF))
    return clamped(unit.times(unit.times(top, x), unit.reciprocal(bottom)), -1, 1)


@algorithm
def erfc(unit: Unit, x: Floats) -> Floats:
    """It divides by the first estimate of a reciprocal, which on Blackhole has 8 bits."""
    size = clamped(np.abs(x), 0, 5)
    top, bottom = (
        np.where(size < 2.5, unit.polynomial(size, *near), unit.polynomial(size, *far))
        for near, far in zip(_ERFC, _ERFC_TAIL, strict=True)
    )
    tail = top * unit.reciprocal(bottom, 0)
    return np.where(np.signbit(x), 2 - tail, tail)


@algorithm
def gelu(unit: Unit, x: Floats) -> Floats:
    share = np.maximum(unit.mad(erf(unit, x * math.sqrt(0.5)), 0.5, 0.5), 2**-25)
    return np.where(below(-5.54259443, x), unit.times(x, share), 0)


@algorithm
def geluapprox(unit: Unit, x: Floats) -> Floats:
    _, slope, offset = _GELU_LINES.take(np.digitize(np.abs(x), _GELU_LINES[0]) - 1, axis=1)
    return x / 2 + unit.mad(slope, np.abs(x), offset)


def _logistic(unit: Unit, x: Floats) -> Floats:
    return unit.reciprocal(exp(unit, -x) + 1, 1 + unit.wide)


@algorithm
def sigmoid(unit: Unit, x: Floats) -> Floats:
    return unit.rounded(_logistic(unit, x))


@algorithm
def silu(unit: Unit, x: Floats) -> Floats:
    return unit.rounded(unit.times(x, _logistic(unit, x)))


@algorithm
def hardsigmoid(unit: Unit, x: Floats) -> Floats:
    return clamped(unit.mad(x, 1 / 6, 0.5), 0, 1)


@algorithm
def mish(unit: Unit, x: Floats) -> Floats:
    power = unit.rounded(exp(unit, x))
    inverse = unit.reciprocal(unit.mad(power + 1, power + 1, 1), 1 + unit.wide)
    share = flushed(power * (power + 2)) * inverse
    if not unit.wormhole:
        share = np.where(np.signbit(x), share, unit.mad(inverse, -2, 1))
    return unit.rounded(np.where(below(x, 8), unit.times(x, share), x))


@algorithm
def tanh(unit: Unit, x: Floats) -> Floats:
    """With h = expm1(2|x|) / 2, it is h / (h + 1)."""
    count = nearest(np.abs(x) * (2 * LOG2_E), 255)
    rest = unit.reduced(np.abs(x) * 2, count, LN2)
    scale = np.exp2(count - 1)
    top = unit.mad(unit.mad(unit.polynomial(rest, *_TANH), rest * rest, rest), scale, scale - 0.5)
    bottom = top + 1
    inverse = floats(0x7EF30000 - bits(bottom)) if unit.wormhole else unit.reciprocal(bottom, 0)
    error = unit.mad(-bottom, inverse, 1)
    inverse = unit.mad(inverse, unit.mad(error, error, error) if unit.wormhole else error, inverse)
    quotient = unit.mad(unit.mad(-bottom, top * inverse, top), inverse, top * inverse)
    return with_sign(np.select([~(np.abs(x) >= 2**-12), count > 60], [x, 1], quotient), x)


@algorithm
def sign(unit: Unit, x: Floats) -> Floats:
    return np.where(x == 0, 0, np.copysign(1, x))


@algorithm
def relu(unit: Unit, x: Floats) -> Floats:
    return np.where(np.signbit(x), 0, x)


@algorithm
def relu6(unit: Unit, x: Floats) -> Floats:
    return clamped(x, 0, 6)


@algorithm
def leaky_relu(unit: Unit, x: Floats, parameter: float) -> Floats:
    return np.where(np.signbit(x), unit.times(x, parameter), x)


@algorithm
def clamp_scalar(unit: Unit, x: Floats, min: float, max: float, **_: object) -> Floats:
    return clamped(x, min, max)


@algorithm
def clamp_tensor(unit: Unit, x: Floats, low: Floats, high: Floats) -> Floats:
    return clamped(x, low, high)


def _gelu_slope(unit: Unit, x: Floats) -> Floats:
    """A polynomial from -3 up, and below that three terms of an asymptotic series."""
    square = x * x
    middle = unit.mad(x, unit.polynomial(square, *_GELU_SLOPE), 0.5)
    count = unit.whole_product(square / -2, LOG2_E)
    rest = unit.reduced(square / -2, count, 0.693115234375, 3.19461832987e-5)
    power = x * unit.polynomial(rest, *(1 / math.factorial(n) for n in range(5, -1, -1)))
    inverse = unit.reciprocal(square, 1 + unit.wide)
    tail = flushed(np.ldexp(power, count.astype(np.int32))) * (2 * math.pi) ** -0.5
    tail *= unit.mad(inverse, inverse, 1 - inverse)
    cases = np.isnan(x) & unit.wide, ~below(x, 3.1719), ~below(x, -3), below(-13.375, x)
    return unit.rounded(np.select(cases, [x, 1, middle, tail], 0))


def _multiply(unit: Unit, x: Floats, y: Floats) -> Floats:
    """As the op `multiply` does."""
    product = unit.rounded_to_even(unit.times(x, y))
    return product if unit.wide else np.where((x == 0) | (y == 0), 0, product)


def _tanh_gelu_slope(unit: Unit, x: Floats) -> Floats:
    """A chain of whole ops, each of which rounds to Dst."""
    kept, constant = unit.rounded_to_even, unit.truncated
    square = kept(x * x)
    inner = kept(kept(kept(square * x) * constant(_GELU_CUBIC)) + x)
    if unit.wide:
        tangent = tanh(unit, inner * _GELU_SCALE)
        share, spread, scale = (tangent + 1) / 2, 1 - tangent * tangent, constant(_GELU_SCALE / 2)
    else:
        scale = constant(2 * _GELU_SCALE)
        share = unit.stored(sigmoid(unit, kept(inner * scale)))
        spread = kept(share * kept(1 - share))
    slope = kept(kept(square * constant(3 * _GELU_CUBIC)) + 1)
    return kept(share + reduce(partial(_multiply, unit), (spread, scale, x), slope))


@algorithm
def gelu_bw(unit: Unit, grad: Floats, x: Floats, approximate: str | None) -> Floats:
    slope = _tanh_gelu_slope if approximate == "tanh" else _gelu_slope
    return _multiply(unit, grad, unit.stored(slope(unit, x)))
