"""The fields of a float32, and the ways in which the chip rounds one to bfloat16."""

from ttrt.card.tensix.lanes import Lanes, inner, where

SIGN = -(1 << 31)
MAGNITUDE = 0x7FFFFFFF
INFINITY = 0x7F800000
NAN = 0x7FC00000
ONE = 0x3F800000
FRACTION = 0x7FFFFF
HIDDEN_BIT = 0x800000
BFLOAT16 = -(1 << 16)


@inner
def exponent(x: Lanes) -> Lanes:
    return x >> 23 & 255


@inner
def significand(x: Lanes) -> Lanes:
    """All 24 bits. The chip reads a denormal as zero."""
    return where(x & INFINITY, x & FRACTION | HIDDEN_BIT, 0)


@inner
def signed(magnitude: Lanes, sign: Lanes) -> Lanes:
    """The integer with the sign of the word `sign`."""
    return where(sign < 0, 0 - magnitude, magnitude)


@inner
def is_nan(x: Lanes) -> Lanes:
    return x & MAGNITUDE > INFINITY


@inner
def flushed(x: Lanes) -> Lanes:
    return where(x & INFINITY, x, x & SIGN)


@inner
def to_even(x: Lanes) -> Lanes:
    return (x + 0x7FFF + (x >> 16 & 1)) & BFLOAT16


@inner
def packed(x: Lanes) -> Lanes:
    """The packer's bfloat16: ties go away from zero, NaN is infinite, and no zero is negative."""
    rounded = (where(is_nan(x), x & (SIGN | INFINITY), x) + 0x8000) & BFLOAT16
    return where(rounded & INFINITY, rounded, 0)
