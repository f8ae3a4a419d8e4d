"""The vector unit on arrays of float32: the steps that ttnn's functions are made of.

A lone product or sum rounds as IEEE's does, so it is numpy's, unless a denormal or the sign of a
zero or a NaN would show.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ttrt.card.tensix import loops
from ttrt.card.tensix.words import BFLOAT16, FRACTION, INFINITY, MAGNITUDE, SIGN

Floats = NDArray[Any]
"""float32, in whole vectors."""
Words = NDArray[Any]
_F = TypeVar("_F", bound=Callable[..., Floats])

ALGORITHMS: dict[str, Callable[..., Floats]] = {}
"""By the op's name. Each takes a `Unit`, the operands, and the op's fields."""

_INTEGER_BIAS = 1.5 * 2**23  # Adding it leaves no bits for a fraction.


def algorithm(function: _F) -> _F:
    ALGORITHMS[function.__name__] = function
    return function


def bits(x: Floats | float) -> Words:
    return np.asarray(x, np.float32).view(np.int32)


def floats(words: Words) -> Floats:
    return words.astype(np.int32, copy=False).view(np.float32)


def exponent(x: Floats) -> Words:
    return (bits(x) >> 23 & 255) - 127


def with_exponent(x: Floats, power: Words | int) -> Floats:
    return floats(bits(x) & (SIGN | FRACTION) | (power + 127 & 255) << 23)


def flushed(x: Floats) -> Floats:
    return floats(np.where(bits(x) & INFINITY, bits(x), bits(x) & SIGN))


def below(x: Floats | float, y: Floats | float) -> Words:
    """Floats are ordered by sign and magnitude, so a NaN lies beyond the infinity of its sign."""
    left, right = (words ^ words >> 31 & MAGNITUDE for words in (bits(x), bits(y)))
    return np.asarray(left < right)


def clamped(x: Floats, low: Floats | float, high: Floats | float) -> Floats:
    x = np.where(below(x, low), low, x)
    return np.where(below(high, x), high, x)


def nearest(x: Floats, limit: int) -> Floats:
    """The whole number, with ties away from zero, and at most `limit` in size."""
    size = np.floor(np.abs(x).astype(np.float64) + 0.5).astype(np.float32)
    return np.copysign(np.fmin(size, limit), x)


def is_odd(whole: Floats) -> Words:
    return (bits(whole + _INTEGER_BIAS) & 1).astype(bool)


def with_sign(x: Floats, sign: Floats) -> Floats:
    return floats(bits(x) & MAGNITUDE | bits(sign) & SIGN)


def hexadecimal(text: str) -> list[float]:
    return [float.fromhex(word) for word in text.split()]


@dataclass(frozen=True)
class Unit:
    wormhole: bool
    wide: bool
    """Whether Dst holds float32, or else bfloat16. Registers always hold float32."""

    def mad(self, x: Floats | float, y: Floats | float, z: Floats | float) -> Floats:
        """x * y + z, nearly fused."""
        xs, ys, zs = (bits(each).reshape(1, -1) for each in (x, y, z))
        out = np.empty(max(xs.size, ys.size, zs.size), np.int32)
        loops.multiply_add(xs, ys, zs, out, self.wormhole)
        return floats(out)

    def times(self, x: Floats, y: Floats | float) -> Floats:
        return self.mad(x, y, 0)

    def less_product(self, z: Floats | float, x: Floats, y: Floats | float) -> Floats:
        """z - x * y. Only Blackhole can negate a factor, so Wormhole rounds the product first."""
        return self.mad(-1, self.times(x, y), z) if self.wormhole else self.mad(-x, y, z)

    def polynomial(self, x: Floats, first: float, second: float, *rest: float) -> Floats:
        """By Horner's rule, from the highest coefficient down."""
        return reduce(lambda sum, term: self.mad(sum, x, term), rest, self.mad(first, x, second))

    def whole_product(self, x: Floats, y: float) -> Floats:
        """The whole number nearest to x * y, if that is below 2**22."""
        return self.mad(x, y, _INTEGER_BIAS) - _INTEGER_BIAS

    def reduced(self, x: Floats, count: Floats, *parts: float) -> Floats:
        """`x` less `count` times a constant, which is split into `parts` to keep the low bits."""
        return reduce(lambda rest, part: self.mad(count, -part, rest), parts, x)

    def reciprocal(self, x: Floats, steps: int = 2) -> Floats:
        """An estimate, and so many steps of Newton's method. Wormhole takes at least one."""
        out = np.empty(x.size, np.int32)
        loops.reciprocal(bits(x), out, max(steps, int(self.wormhole)), self.wormhole)
        return floats(out)

    def rounded(self, x: Floats) -> Floats:
        """To what Dst holds, with ties away from zero. Unless a kernel does this, Dst truncates."""
        if self.wide:
            return x
        words = np.where(np.isnan(x), bits(x) & (SIGN | INFINITY), bits(x))
        return floats(words + 0x8000 & BFLOAT16)

    def rounded_to_even(self, x: Floats) -> Floats:
        return x if self.wide else floats(bits(x) + 0x7FFF + (bits(x) >> 16 & 1) & BFLOAT16)

    def truncated(self, x: Floats | float) -> Floats:
        return floats(bits(x) if self.wide else bits(x) & BFLOAT16)

    def stored(self, x: Floats) -> Floats:
        return flushed(self.truncated(x))
