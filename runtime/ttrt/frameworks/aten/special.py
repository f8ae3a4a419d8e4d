"""Special functions, in float32."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from ttrt.frameworks.aten.pointwise import Function, in_float32
from ttrt.frameworks.aten.table import Array, Out, lowers, widened

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)
_FAR = 20
"""From here on, a Bessel function is taken from its asymptotic series."""


def _integral(function: Function, end: Array) -> Array:
    """From 0 to `end`, by Gauss's rule. The variable of integration is a new last dimension."""
    half = jnp.expand_dims(jnp.asarray(end, jnp.float32), -1) / 2
    nodes, weights = (each.astype(np.float32) for each in (_NODES + 1, _WEIGHTS))
    return jnp.sum(function(half * nodes) * (half * weights), -1)


def _far(order: int, x: Array, phase: float) -> Array:
    """Hankel's series for J, or for Y if `phase` is a quarter turn."""
    mu, step = 4 * order**2, 1 / (8 * x)
    even = 1 - (mu - 1) * (mu - 9) / 2 * step**2
    odd = (mu - 1) * step * (1 - (mu - 9) * (mu - 25) / 6 * step**2)
    shift = float(np.pi * (2 * order + 1) / 4 + phase)
    along, across = float(np.cos(shift)), float(np.sin(shift))
    cos, sin = jnp.cos(x), jnp.sin(x)  # Of x itself: x - shift would round.
    waves = even * (cos * along + sin * across) - odd * (sin * along - cos * across)
    return waves * lax.rsqrt(np.pi / 2 * x)


def _bessel_j(order: int) -> Function:
    def j(x: Array) -> Array:
        near = _integral(lambda t: jnp.cos(order * t - x[..., None] * jnp.sin(t)), np.pi) / np.pi
        return jnp.where(jnp.abs(x) < _FAR, near, _far(order, jnp.abs(x), 0) * jnp.sign(x) ** order)

    return j


def _reach(x: Array) -> Array:
    """Where x * sinh(t) and x * (cosh(t) - 1) are so large that an integrand has died away."""
    return jnp.log1p(40 / x + jnp.sqrt(40 / x))


def _bessel_y(order: int) -> Function:
    def y(x: Array) -> Array:
        def tail(t: Array) -> Array:
            factor = jnp.sinh(t) if order else 1
            return 2 * factor * jnp.exp(-x[..., None] * jnp.sinh(t))

        wave = _integral(lambda t: jnp.sin(x[..., None] * jnp.sin(t) - order * t), np.pi)
        near = (wave - _to_infinity(tail, x)) / np.pi
        return jnp.where(x == 0, -np.inf, jnp.where(x < _FAR, near, _far(order, x, np.pi / 2)))

    return y


def _to_infinity(function: Function, x: Array) -> Array:
    """For a small x, the integrand changes only near its end. So that part has a rule to itself."""
    end = _reach(x)
    middle = jnp.maximum(end - 16, 0)
    rest = _integral(lambda t: function(t + middle[..., None]), end - middle)
    return _integral(function, middle) + rest


def _scaled_bessel_k(order: int) -> Function:
    def k(x: Array) -> Array:
        def integrand(t: Array) -> Array:
            return jnp.exp(-2 * x[..., None] * jnp.sinh(t / 2) ** 2) * jnp.cosh(order * t)

        return jnp.where(x == 0, np.inf, jnp.where(x == np.inf, 0, _to_infinity(integrand, x)))

    return k


def _grown(scaled: Function) -> Function:
    return lambda x: scaled(x) * jnp.exp(jnp.abs(x))


def _erfcx(x: Array) -> Array:
    step = 0.5 / (x * x)
    far = (1 - step * (1 - 3 * step * (1 - 5 * step))) / (x * float(np.sqrt(np.pi)))
    return jnp.where(x < 8, jnp.exp(x * x) * lax.erfc(x), far)


def _digamma(x: Array) -> Array:
    return jnp.where(x == 0, -1 / x, lax.digamma(x))


def _zeta(power: Array, x: Array) -> Array:
    """Hurwitz's. XLA's series holds only for x > 0, so the terms below that are summed apart."""
    power, x = jnp.broadcast_arrays(power, x)

    def series(x: Array) -> Array:
        first = x**-power
        return jnp.where((first == 0) | jnp.isinf(first) | (power > 1e3), first, lax.zeta(power, x))

    below = (1 - 2 * (power % 2)) * (series(jnp.ceil(x) - x) - series(1 - x))
    reflected = jnp.where(power == jnp.floor(power), series(x - jnp.floor(x)) + below, np.nan)
    found = jnp.where(x > 0, series(x), jnp.where(x == jnp.floor(x), np.inf, reflected))
    return jnp.where(power == 1, np.inf, jnp.where(power < 1, np.nan, found))


def _incomplete_gamma(function: Function, side: int) -> Function:
    """XLA's series is slow and inexact for a large shape, where Temme's expansion is good."""

    def share(a: Array, x: Array) -> Array:
        by_series, excess = (a > 0) & (a < 200) & (x < np.inf), (x - a) / a
        taylor = excess * (1 - excess * (1 / 3 - excess * (7 / 36 - excess * 73 / 540)))
        exact = jnp.sign(excess) * jnp.sqrt(2 * (excess - jnp.log1p(excess)))
        eta = jnp.where(jnp.abs(excess) < 0.1, taylor, exact)
        term = jnp.where(jnp.abs(excess) < 0.1, eta / 12 - 1 / 3, 1 / excess - 1 / eta)
        bell = jnp.exp(-a * eta**2 / 2) * lax.rsqrt(2 * np.pi * a)
        large = lax.erfc(side * eta * jnp.sqrt(a / 2)) / 2 + side * bell * term
        large = jnp.where((x > 4 * a) | (a > 4 * x), side * (a - x) > 0, large)
        found = jnp.where(by_series, function(*(jnp.where(by_series, v, 1) for v in (a, x))), large)
        return jnp.where((a >= 0) & (x >= 0), found, np.nan)

    return share


_FUNCTIONS: dict[str, Function] = {
    "digamma": _digamma,
    "erfc": lax.erfc,
    "erfinv": lax.erf_inv,
    "i0 special_modified_bessel_i0": _grown(special.i0e),
    "igamma": _incomplete_gamma(lax.igamma, -1),
    "igammac": _incomplete_gamma(lax.igammac, 1),
    "lgamma": lax.lgamma,
    "special_bessel_j0": _bessel_j(0),
    "special_bessel_j1": _bessel_j(1),
    "special_bessel_y0": _bessel_y(0),
    "special_bessel_y1": _bessel_y(1),
    "special_erfcx": _erfcx,
    "special_i0e": special.i0e,
    "special_i1 special_modified_bessel_i1": _grown(special.i1e),
    "special_i1e": special.i1e,
    "special_modified_bessel_k0": lambda x: _scaled_bessel_k(0)(x) * jnp.exp(-x),
    "special_modified_bessel_k1": lambda x: _scaled_bessel_k(1)(x) * jnp.exp(-x),
    "special_ndtri": special.ndtri,
    "special_scaled_modified_bessel_k0": _scaled_bessel_k(0),
    "special_scaled_modified_bessel_k1": _scaled_bessel_k(1),
    "special_spherical_bessel_j0": lambda x: jnp.where(
        x == 0, 1, jnp.where(jnp.isinf(x), 0, jnp.sin(x) / x)
    ),
    "special_zeta": _zeta,
}
for _names, _function in _FUNCTIONS.items():
    lowers(_names)(in_float32(_function))


@lowers("polygamma")
def polygamma(_: Out, order: int, x: Array) -> Array:
    x = widened(x)
    if not order:
        return _digamma(x)
    return (-1.0) ** (order + 1) * math.factorial(order) * _zeta(jnp.full_like(x, order + 1), x)


def _polynomial(first: Function, step: Callable[[Array, Array, Array, Array], Array]) -> Function:
    """From that of degree 1, and the step from those of degrees k - 1 and k to the next."""

    def polynomial(x: Array, degree: Array) -> Array:
        x, degree = jnp.broadcast_arrays(x, jnp.trunc(degree))

        def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            k, before, last = state
            return k + 1, last, jnp.where(k < degree, step(x, k, before, last), last)

        start = jnp.float32(1), jnp.ones_like(x), first(x)
        found = lax.while_loop(lambda state: state[0] < degree.max(), advance, start)[2]
        return jnp.where(degree < 0, 0, jnp.where(degree == 0, 1, found))

    return polynomial


def _chebyshev(slope: int, offset: int) -> Function:
    return _polynomial(lambda x: slope * x + offset, lambda x, _, a, b: 2 * x * b - a)


def _shifted(polynomial: Function) -> Function:
    return lambda x, degree: polynomial(2 * x - 1, degree)


_POLYNOMIALS = {
    "hermite_polynomial_h": _polynomial(lambda x: 2 * x, lambda x, k, a, b: 2 * (x * b - k * a)),
    "hermite_polynomial_he": _polynomial(lambda x: x, lambda x, k, a, b: x * b - k * a),
    "laguerre_polynomial_l": _polynomial(
        lambda x: 1 - x, lambda x, k, a, b: ((2 * k + 1 - x) * b - k * a) / (k + 1)
    ),
    "legendre_polynomial_p": _polynomial(
        lambda x: x, lambda x, k, a, b: ((2 * k + 1) * x * b - k * a) / (k + 1)
    ),
}
for _kind, _first in {"t": (1, 0), "u": (2, 0), "v": (2, -1), "w": (2, 1)}.items():
    _POLYNOMIALS[f"chebyshev_polynomial_{_kind}"] = _chebyshev(*_first)
    _POLYNOMIALS[f"shifted_chebyshev_polynomial_{_kind}"] = _shifted(_chebyshev(*_first))
for _name, _function in _POLYNOMIALS.items():
    lowers(f"special_{_name}")(in_float32(_function))
