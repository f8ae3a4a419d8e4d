"""Operators that work on each element by itself."""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from ttrt.frameworks.aten.table import LOWERINGS, Array, Lowering, Out, cast, lowers, widened

_SAME_NAME = """
    abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor
    bitwise_left_shift bitwise_right_shift ceil cos cosh exp exp2 expm1 floor log log10 log1p log2
    maximum minimum reciprocal sign sin sinh sqrt tan tanh trunc
"""
_IN_RESULT_DTYPE: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in _SAME_NAME.split()},
    "__lshift__": jnp.left_shift,
    "__rshift__": jnp.right_shift,
    "erf": lax.erf,
    "erfc": lax.erfc,
    "fmod": jnp.fmod,
    "logical_and": jnp.logical_and,
    "logical_not": jnp.logical_not,
    "logical_or": jnp.logical_or,
    "logical_xor": jnp.logical_xor,
    "mul": jnp.multiply,
    "neg": jnp.negative,
    "relu": lambda x: jnp.maximum(x, 0),
    "remainder": jnp.remainder,
    "rsqrt": lax.rsqrt,
    "sigmoid": lax.logistic,
    "silu": lambda x: x * lax.logistic(x),
}


def _in_result_dtype(function: Callable[..., Any]) -> Lowering:
    return lambda out, *operands: function(*(cast(each, out.dtype) for each in operands))


def _comparison(function: Callable[..., Any]) -> Lowering:
    def compare(_: Out, x: Array, y: Array) -> Array:
        dtype = jnp.result_type(x, y)
        return function(cast(x, dtype), cast(y, dtype))

    return compare


LOWERINGS.update({name: _in_result_dtype(each) for name, each in _IN_RESULT_DTYPE.items()})
LOWERINGS.update(
    {name: _comparison(getattr(operator, name)) for name in ("eq", "ge", "gt", "le", "lt", "ne")}
)
LOWERINGS.update(isinf=lambda _, x: jnp.isinf(x), isnan=lambda _, x: jnp.isnan(x))


def scaled(x: Array, factor: float) -> Array:
    return x if factor == 1 else x * factor


@lowers("add")
def add(out: Out, x: Array, y: Array, alpha: float = 1) -> Array:
    return cast(x, out.dtype) + scaled(cast(y, out.dtype), alpha)


@lowers("sub")
def sub(out: Out, x: Array, y: Array, alpha: float = 1) -> Array:
    return cast(x, out.dtype) - scaled(cast(y, out.dtype), alpha)


@lowers("div")
def div(out: Out, x: Array, y: Array, rounding_mode: str | None = None) -> Array:
    x, y = cast(x, out.dtype), cast(y, out.dtype)
    if rounding_mode == "floor":
        return x // y
    quotient = lax.div(*jnp.broadcast_arrays(x, y))
    return jnp.trunc(quotient) if rounding_mode else quotient


@lowers("pow")
def power(out: Out, x: Array, exponent: Array) -> Array:
    whole = isinstance(exponent, int | float) and float(exponent).is_integer() and exponent >= 0
    return cast(x, out.dtype) ** (int(exponent) if whole else cast(exponent, out.dtype))


@lowers("round")
def round_(_: Out, x: Array, decimals: int = 0) -> Array:
    return jnp.round(x, decimals)


@lowers("where")
def where(out: Out, condition: Array, x: Array, y: Array) -> Array:
    return jnp.where(condition, cast(x, out.dtype), cast(y, out.dtype))


@lowers("clamp")
def clamp(out: Out, x: Array, min: Array = None, max: Array = None) -> Array:
    return jnp.clip(*(None if each is None else cast(each, out.dtype) for each in (x, min, max)))


@lowers("hardtanh")
def hardtanh(out: Out, x: Array, min_val: float = -1, max_val: float = 1) -> Array:
    return clamp(out, x, min_val, max_val)


@lowers("leaky_relu")
def leaky_relu(_: Out, x: Array, negative_slope: float = 0.01) -> Array:
    return jnp.where(x > 0, x, x * negative_slope)


@lowers("gelu")
def gelu(_: Out, x: Array, approximate: str = "none") -> Array:
    if approximate == "tanh":
        return jax.nn.gelu(x, approximate=True)
    # The compiler makes one op of this composite, and some sixty of the formula.
    return lax.composite(_exact_gelu, "tenstorrent.gelu")(x)


def _exact_gelu(x: Array) -> Array:
    return jax.nn.gelu(widened(x), approximate=False).astype(x.dtype)
