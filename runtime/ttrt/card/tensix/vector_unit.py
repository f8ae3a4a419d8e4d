"""The vector unit (SFPU), bit for bit: its multiply-add, and ttnn's division."""

from ttrt.card.tensix.lanes import (
    Lanes,
    any_lane,
    float_divide,
    float_multiply,
    inner,
    lanes,
    larger,
    leading_zeros,
    smaller,
    where,
)
from ttrt.card.tensix.words import (
    FRACTION,
    HIDDEN_BIT,
    INFINITY,
    MAGNITUDE,
    NAN,
    ONE,
    SIGN,
    exponent,
    flushed,
    is_nan,
    signed,
    significand,
    to_even,
)

_TWO = 0x40000000
# Wormhole starts a reciprocal from this quadratic: 0.32323, 1.45455 and 2.12121.
_QUADRATIC = 0x3EA57EBB, 0x3FBA2E90, 0x4007C1F2


@inner
def _product(x: Lanes, y: Lanes) -> Lanes:
    """Two significands multiplied, to 26 bits below the point. The last bit is sticky."""
    low = (x & 4095) * (y & 4095)
    middle = (x >> 12) * (y & 4095) + (x & 4095) * (y >> 12) + (low >> 12)
    return ((x >> 12) * (y >> 12) << 4) + (middle >> 8) | (middle & 255 | low & 4095 != 0) & 1


@inner
def _aligned(x: Lanes, places: Lanes) -> Lanes:
    """Bits that are shifted out stick to the last, unless nothing else is left."""
    places = smaller(places, 30)
    kept = x >> places
    return kept | (kept != 0) & (kept << places != x) & 1


@inner
def _rounded(magnitude: Lanes, at: Lanes, wormhole: bool) -> Lanes:
    """The float32 of a sum that has 26 bits below the exponent `at`."""
    excess = 5 - leading_zeros(magnitude | 1)
    at = at + excess
    if wormhole:
        magnitude, sticky = where(at < 0, 0, magnitude), magnitude & 1
    else:
        excess = where(at <= 0, excess + 1, excess)
        sticky = (magnitude & (excess | 1) != 0) & 1
    bits = where(
        excess > 0, magnitude >> larger(excess, 0) | sticky, magnitude << larger(0 - excess, 0)
    )
    word = (larger(at, 0) << 23) + (bits >> 3 & FRACTION) - ((bits & 7) + (bits >> 3 & 1) > 4)
    return where(at >= 255, INFINITY, where((word < HIDDEN_BIT) | (magnitude == 0), 0, word))


@inner
def multiply_add(x: Lanes, y: Lanes, z: Lanes, wormhole: bool) -> Lanes:
    """x * y + z. It is nearly fused: the product keeps three bits more than a float32."""
    product, sign = _product(significand(x), significand(y)), (x ^ y) & SIGN
    at = exponent(x) + exponent(y) - 127
    unbounded = (exponent(x) == 255) | (exponent(y) == 255)
    overflows, vanishes = unbounded | (at >= 255), (product == 0) | (at < 0)
    at = where(vanishes, 0, smaller(at, 255))
    common = larger(at, exponent(z))
    total = signed(_aligned(where(vanishes, 0, product), common - at), sign)
    total = total + signed(_aligned(significand(z) << 3, common - exponent(z)), z)
    word = _rounded(signed(total, total), common, wormhole)

    opposed = (z ^ sign == SIGN | INFINITY) & (overflows if wormhole else unbounded)
    invalid = is_nan(x) | is_nan(y) | unbounded & (product == 0) | opposed
    if wormhole:  # No zero is negative, and a NaN has a sign and some bits of the sum.
        nan = where(invalid, sign, z & SIGN) | INFINITY | 1 | word
        word = where(word, word | total & SIGN, 0)
    else:
        nan = lanes(NAN)
        word = word | where(total, total & SIGN, sign & z)
    word = where(exponent(z) == 255, z, where(overflows, sign | INFINITY, word))
    return where(invalid | is_nan(z), nan, word)


@inner
def _times(x: Lanes, y: Lanes, wormhole: bool) -> Lanes:
    return multiply_add(x, y, lanes(0), wormhole)


@inner
def add(x: Lanes, y: Lanes, wormhole: bool) -> Lanes:
    return multiply_add(lanes(ONE), x, y, wormhole)


@inner
def multiply(x: Lanes, y: Lanes, wide: bool, wormhole: bool) -> Lanes:
    if not wide:  # float32 holds a finite product of bfloat16s, so the CPU's multiplier will do.
        product = flushed(float_multiply(flushed(x), flushed(y)))
        if not any_lane(exponent(product) == 255):
            return to_even(product)
    product = _times(x, y, wormhole)
    return product if wide else where((x == 0) | (y == 0), 0, to_even(product))


@inner
def _looked_up_reciprocal(x: Lanes) -> Lanes:
    """Blackhole's table has 8 bits of the reciprocal for each 8 bits of the operand."""
    entry = (float_divide(_TWO, x & 0x7F0000 | ONE | 0x8000) + 0x8000) & 0x7F0000
    word = where(exponent(x) >= 253, 0, (253 - exponent(x)) << 23 | entry)
    return where(x & INFINITY, word, INFINITY) | x & SIGN


@inner
def _blackhole_reciprocal(x: Lanes, steps: int) -> Lanes:
    estimate = refined = _looked_up_reciprocal(x)
    unsure = multiply_add(x, estimate, lanes(_TWO | SIGN), False) >= 0
    for _ in range(steps):
        error = multiply_add(x, refined, lanes(_TWO | SIGN), False)
        refined = multiply_add(refined, error ^ SIGN, lanes(SIGN), False)
    return where(unsure, estimate, refined)


@inner
def _wormhole_reciprocal(x: Lanes, steps: int) -> Lanes:
    negated = x & FRACTION | ONE | SIGN
    estimate = multiply_add(lanes(_QUADRATIC[0]), negated, lanes(_QUADRATIC[1]), True)
    estimate = multiply_add(estimate, negated, lanes(_QUADRATIC[2]), True)
    for _ in range(steps):
        error = multiply_add(negated, estimate, lanes(ONE), True)
        estimate = multiply_add(estimate, error, estimate, True)
    scale = _times((x ^ -1) & (SIGN | INFINITY), lanes(ONE - HIDDEN_BIT), True)
    return _times(estimate, scale, True) & MAGNITUDE | x & SIGN


@inner
def reciprocal(x: Lanes, steps: int, wormhole: bool) -> Lanes:
    """An estimate, and so many steps of Newton's method."""
    return _wormhole_reciprocal(x, steps) if wormhole else _blackhole_reciprocal(x, steps)


@inner
def _with_exponent(x: Lanes, at: Lanes) -> Lanes:
    return x & (SIGN | FRACTION) | (at & 255) << 23


@inner
def divide_float32(x: Lanes, y: Lanes, wormhole: bool) -> Lanes:
    """The significands are divided and corrected once. Then the exponent is applied in halves."""
    top, bottom = _with_exponent(x, lanes(127)), _with_exponent(y, lanes(127))
    inverse = reciprocal(bottom, 1, wormhole)
    quotient = _times(top, inverse, wormhole)
    remainder = multiply_add(quotient, bottom ^ SIGN, top, wormhole)
    quotient = multiply_add(remainder, inverse, quotient, wormhole)
    at = exponent(x) - exponent(y) + 127 + exponent(quotient)
    scale = _with_exponent(lanes(ONE), at - (at >> 1))
    quotient = _times(_with_exponent(quotient, at >> 1), scale, wormhole)

    # Where an operand is zero or not finite, the divisor's exponent is inverted instead.
    inverse = y & (SIGN | INFINITY) ^ INFINITY
    special = where(is_nan(y), y if wormhole else lanes(NAN), _times(x, inverse, wormhole))
    least, most = smaller(exponent(x), exponent(y)), larger(exponent(x), exponent(y))
    return where((least == 0) | (most == 255), special, quotient)


@inner
def divide_bfloat16(x: Lanes, y: Lanes, inverse: Lanes, wormhole: bool) -> Lanes:
    """`inverse` is the reciprocal of `y`, after two steps."""
    quotient = _times(x, inverse, wormhole)
    return to_even(where(y == 0, where(x == 0, NAN, x & SIGN | INFINITY), quotient))


@inner
def rank(x: Lanes) -> Lanes:
    """Floats are ordered by sign and magnitude, so a NaN lies beyond the infinity of its sign."""
    return where(x < 0, x ^ MAGNITUDE, x)
