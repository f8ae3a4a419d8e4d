"""Operators that work on each element by itself."""

import math
import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import lax

from ttrt.errors import UnsupportedError
from ttrt.frameworks.aten.table import (
    INT32,
    INT64,
    Array,
    Lowering,
    Out,
    cast,
    filler,
    is_integer,
    jax_dtype,
    lowers,
    widened,
    working,
)

Function = Callable[..., Array]
_TANH = torch.ops.aten.tanh.default


def _operand(out: Out, x: Array) -> Array:
    return working(cast(x, out.dtype))


def _modular(out: Out, x: Array) -> Array:
    """An operand of a sum, a product or a mask, whose high bits do not reach the low ones."""
    wraps = type(x) is int and out.dtype == jnp.int32
    return _operand(out, (x - INT32.min) % 2**32 + INT32.min if wraps else x)


def _simple(function: Function, operand: Callable[[Out, Array], Array] = _operand) -> Lowering:
    return lambda out, *operands: function(*(operand(out, each) for each in operands))


def in_float32(function: Function) -> Lowering:
    """For a formula of several steps, which torch rounds to bfloat16 only at its end."""

    def operand(out: Out, x: Array) -> Array:
        x = _operand(out, x)
        return widened(x) if x.dtype == jnp.bfloat16 else x

    return _simple(function, operand)


def scaled(x: Array, factor: float) -> Array:
    return x if factor == 1 else x * cast(factor, x.dtype)


def _fmod(x: Array, y: Array) -> Array:
    """The compiler gives a remainder the divisor's sign. This is right with either sign."""
    if is_integer(x.dtype):
        rest = jnp.remainder(x, y)
        return jnp.where((rest != 0) & ((rest < 0) != (x < 0)), rest - y, rest)
    rest = jnp.fmod(jnp.abs(x), jnp.abs(y))
    return jnp.where(x < 0, -rest, rest)


def _quotient(x: Array, y: Array, rest: Array) -> Array:
    """Of integers. The compiler divides them as floats, so that estimate is put right."""
    estimate = lax.div(*jnp.broadcast_arrays(x, y))
    return estimate + jnp.round(widened(x - rest - estimate * y) / widened(y)).astype(x.dtype)


def truncated_divide(x: Array, y: Array) -> Array:
    return _quotient(x, y, _fmod(x, y)) if is_integer(x.dtype) else jnp.trunc(x / y)


def floor_divide(x: Array, y: Array) -> Array:
    if is_integer(x.dtype):
        return _quotient(x, y, x % y)
    rest = _fmod(x, y)
    whole = jnp.round((x - rest) / y) - ((rest != 0) & ((rest < 0) != (y < 0))).astype(x.dtype)
    return jnp.where((y == 0) | (jnp.isinf(x / y) & jnp.isfinite(x)), x / y, whole)


def _shift_left(x: Array, count: Array) -> Array:
    return jnp.where((count < 0) | (count > 31), 0, x << (count & 31))


def _shift_right(x: Array, count: Array) -> Array:
    return x >> jnp.where((count < 0) | (count > 31), 31, count)


def _gcd(x: Array, y: Array) -> Array:
    def step(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        x, y = pair
        return jnp.where(y == 0, x, y), jnp.where(y == 0, 0, x % jnp.maximum(y, 1))

    # Euclid's algorithm is slowest on Fibonacci numbers, and 46 of those fit in 32 bits.
    return lax.fori_loop(0, 46, step, tuple(jnp.broadcast_arrays(jnp.abs(x), jnp.abs(y))))[0]


def _hypot(x: Array, y: Array) -> Array:
    large, small = jnp.maximum(jnp.abs(x), jnp.abs(y)), jnp.minimum(jnp.abs(x), jnp.abs(y))
    length = large * jnp.sqrt(1 + jnp.square(small / jnp.where(large == 0, 1, large)))
    return jnp.where(jnp.isinf(x) | jnp.isinf(y), np.inf, length)


def _but_nan(choose: Function) -> Function:
    return lambda x, y: jnp.where(x != x, y, jnp.where(y != y, x, choose(x, y)))


_SAME_NAME = "abs atan2 ceil cos exp expm1 floor log log1p maximum minimum sin sqrt tan tanh"
for _name in _SAME_NAME.split():
    lowers(_name)(_simple(getattr(jnp, _name)))
for _name in [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cosh",
    "exp2",
    "log10",
    "log2",
    "sinh",
]:
    lowers(_name)(in_float32(getattr(jnp, _name)))
for _name in ("and", "or", "xor"):
    _overloads = (f"bitwise_{_name}.{each}" for each in ("Tensor", "Scalar", "Scalar_Tensor"))
    lowers(" ".join(_overloads))(_simple(getattr(jnp, f"bitwise_{_name}"), _modular))
    lowers(f"logical_{_name}")(_simple(getattr(jnp, f"logical_{_name}")))

for _names, _lowering in {
    "bitwise_not": _simple(jnp.bitwise_not),
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar": _simple(_shift_left),
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar": _simple(_shift_right),
    "__lshift__.Tensor __lshift__.Scalar bitwise_left_shift.Scalar_Tensor": _simple(_shift_left),
    "__rshift__.Tensor __rshift__.Scalar bitwise_right_shift.Scalar_Tensor": _simple(_shift_right),
    "erf": _simple(lax.erf),
    "floor_divide": in_float32(floor_divide),
    "fmax": _simple(_but_nan(jnp.maximum)),
    "fmin": _simple(_but_nan(jnp.minimum)),
    "fmod.Tensor fmod.Scalar": _simple(_fmod),
    "gcd": _simple(_gcd),
    "hypot": in_float32(_hypot),
    "isinf": lambda _, x: jnp.isinf(x),
    "isnan": lambda _, x: jnp.isnan(x),
    "logical_not": _simple(jnp.logical_not),
    "mul.Tensor mul.Scalar": _simple(jnp.multiply, _modular),
    "neg": _simple(jnp.negative),
    "reciprocal": _simple(jnp.reciprocal),
    "relu": _simple(lambda x: jnp.maximum(x, 0)),
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": in_float32(jnp.remainder),
    "rsqrt": _simple(lax.rsqrt),
    "sigmoid": _simple(lax.logistic),
    "sign": lambda _, x: (x > 0).astype(jnp.int32) - (x < 0).astype(jnp.int32),
    "signbit": lambda _, x: jnp.signbit(widened(x)),
    "silu": _simple(lambda x: x * lax.logistic(x)),
    "trunc": _simple(jnp.trunc),
}.items():
    lowers(_names)(_lowering)


def _comparison(function: Function) -> Lowering:
    def compare(out: Out, x: Array, y: Array) -> Array:
        common = torch.result_type(*out.examples)
        is_wide = type(y) is int and INT64.min < y < INT64.max and not INT32.min <= y <= INT32.max
        if is_wide and common == torch.int64:  # All elements compare alike.
            return jnp.full(out.shape, function(0, y))
        dtype = jnp.int32 if common == torch.bool else jax_dtype(common)
        return function(cast(x, dtype), filler(y, dtype))

    return compare


for _name in ("eq", "ge", "gt", "le", "lt", "ne"):
    lowers(f"{_name}.Tensor {_name}.Scalar")(_comparison(getattr(operator, _name)))


@lowers("add.Tensor add.Scalar")
def add(out: Out, x: Array, y: Array, alpha: float = 1) -> Array:
    x, y = _modular(out, x), scaled(_modular(out, y), alpha)
    # The compiler takes a GELU that is written out with `1 + tanh` for the exact one.
    first, second = (getattr(each, "target", None) is _TANH for each in out.node.args[:2])
    return x - -y if first else y - -x if second else x + y


@lowers("sub.Tensor sub.Scalar")
def sub(out: Out, x: Array, y: Array, alpha: float = 1) -> Array:
    return _modular(out, x) - scaled(_modular(out, y), alpha)


@lowers("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode")
def div(out: Out, x: Array, y: Array, rounding_mode: str | None = None) -> Array:
    if rounding_mode == "floor":
        return in_float32(floor_divide)(out, x, y)
    return _simple(truncated_divide if rounding_mode else jnp.divide)(out, x, y)


@lowers("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")
def power(out: Out, x: Array, exponent: Array) -> Array:
    x = _operand(out, x)
    if isinstance(exponent, int | float):
        if exponent in (0, 1, 2, 3) or (is_integer(x.dtype) and exponent > 0):
            return x ** int(exponent)
        if abs(exponent) == 0.5:
            return jnp.sqrt(x) if exponent > 0 else lax.rsqrt(x)
        return widened(x) ** cast(exponent, jnp.float32)
    exponent = _operand(out, exponent)
    if not is_integer(x.dtype):
        return x**exponent
    result, square = jnp.ones(out.shape, x.dtype), x
    for bit in range(31):
        result = jnp.where(exponent & (1 << bit) != 0, result * square, result)
        square = square * square
    return jnp.where((exponent < 0) & (jnp.abs(x) != 1), 0, result)


@lowers("round round.decimals")
def round_(_: Out, x: Array, decimals: int = 0) -> Array:
    if not decimals:
        return jnp.round(x)
    x, scale = widened(x), 10.0 ** abs(decimals)
    return jnp.round(x * scale) / scale if decimals > 0 else jnp.round(x / scale) * scale


@lowers("nextafter")
def nextafter(out: Out, x: Array, y: Array) -> Array:
    if torch.result_type(*out.examples) != torch.float32:
        raise UnsupportedError("only float32 is supported")
    return _simple(jnp.nextafter)(out, x, y)


@lowers("where.self")
def where(out: Out, condition: Array, x: Array, y: Array) -> Array:
    return jnp.where(cast(condition, bool), cast(x, out.dtype), cast(y, out.dtype))


@lowers("clamp clamp.Tensor")
def clamp(out: Out, x: Array, min: Array = None, max: Array = None) -> Array:
    if out.dtype == jnp.int32:  # A bound beyond 32 bits binds nothing.
        min = INT32.min if type(min) is int and min < INT32.min else min
        max = INT32.max if type(max) is int and max > INT32.max else max
    return jnp.clip(*(None if each is None else _operand(out, each) for each in (x, min, max)))


@lowers("hardtanh")
def hardtanh(out: Out, x: Array, min_val: float = -1, max_val: float = 1) -> Array:
    return clamp(out, x, min_val, max_val)


@lowers("gelu")
def gelu(_: Out, x: Array, approximate: str = "none") -> Array:
    if approximate == "tanh":  # Written with tanh, the compiler would make it the exact one.
        x = widened(x)
        return x * lax.logistic(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))
    # The compiler makes one op of this composite, and some sixty of the formula.
    return lax.composite(_exact_gelu, "tenstorrent.gelu")(x)


def _exact_gelu(x: Array) -> Array:
    return jax.nn.gelu(widened(x), approximate=False).astype(x.dtype)
