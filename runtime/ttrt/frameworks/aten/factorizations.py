"""Factorizations of batches of matrices, as loops of elementwise ops and sums.

The compiler has no op for any of them. A row is chosen by a mask, so that each step of a loop has
the same shapes. Signs and pivots follow LAPACK, as PyTorch's do.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ttrt.frameworks.aten.reductions import place_of
from ttrt.frameworks.aten.table import Array

_SWEEPS = 12
"""Of Jacobi's method, which converges quadratically: ten are enough for a thousand columns."""


def _loop(count: int, step: Callable[[Array, Any], Any], state: Any) -> Any:
    return lax.fori_loop(0, count, step, state) if count else state


def _counters(x: Array) -> tuple[Array, Array]:
    """The number of each row, as a column, and that of each column, as a row."""
    return jnp.arange(x.shape[-2])[:, None], jnp.arange(x.shape[-1])[None]


def _row(x: Array, at: Array) -> Array:
    return jnp.where(_counters(x)[0] == at, x, 0).sum(-2, keepdims=True)


def _column(x: Array, at: Array) -> Array:
    return jnp.where(_counters(x)[1] == at, x, 0).sum(-1, keepdims=True)


def _swapped(x: Array, one: Array, other: Array) -> Array:
    rows = _counters(x)[0]
    return jnp.where(rows == one, _row(x, other), jnp.where(rows == other, _row(x, one), x))


def identity(x: Array, size: int) -> Array:
    """One for each matrix of `x`."""
    return jnp.broadcast_to(jnp.eye(size, dtype=x.dtype), (*x.shape[:-2], size, size))


def diagonal(x: Array) -> Array:
    return jnp.where(jnp.equal(*_counters(x)), x, 0).sum(-1)[..., : min(x.shape[-2:])]


def lu(x: Array) -> tuple[Array, Array]:
    """Both triangles in one matrix, and the row that each step swapped in, counted from 1."""
    rows, columns = _counters(x)
    count = min(x.shape[-2:])

    def step(at: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        x, pivots = state
        best = place_of(jnp.argmax, jnp.where(rows >= at, jnp.abs(_column(x, at)), -1), -2)
        x = _swapped(x, at, best[..., None])
        pivot = _row(_column(x, at), at)
        factors = _column(x, at) / jnp.where(pivot == 0, 1, pivot)
        below = jnp.where(
            columns > at, x - factors * _row(x, at), jnp.where(columns == at, factors, x)
        )
        return jnp.where(rows > at, below, x), jnp.where(jnp.arange(count) == at, best + 1, pivots)

    return _loop(count, step, (x, jnp.zeros((*x.shape[:-2], count), jnp.int32)))  # type: ignore[no-any-return]


def permutation(x: Array, pivots: Array) -> Array:
    """The matrix that swaps rows as `lu` did."""

    def step(at: Array, found: Array) -> Array:
        return _swapped(found, at, _column(pivots[..., None, :], at) - 1)

    return _loop(pivots.shape[-1], step, identity(x, x.shape[-2]))


def substituted(a: Array, b: Array, *, upper: bool, unit: bool = False) -> Array:
    """The solution of a @ x = b, going by one triangle of `a`."""
    size, rows = a.shape[-1], _counters(a)[0]

    def step(done: Array, x: Array) -> Array:
        at = size - 1 - done if upper else done
        column = _column(a, at)
        known = _row(x, at) if unit else _row(x, at) / _row(column, at)
        pending = rows < at if upper else rows > at
        return jnp.where(pending, x - column * known, jnp.where(rows == at, known, x))

    batch = jnp.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _loop(size, step, jnp.broadcast_to(b, batch + b.shape[-2:]))


def cholesky(x: Array) -> Array:
    """The lower factor, from the lower triangle."""
    rows, columns = _counters(x)

    def step(at: Array, x: Array) -> Array:
        column = _column(x, at) / jnp.sqrt(_row(_column(x, at), at))
        rest = jnp.where(columns > at, x - column * column.mT, x)
        return jnp.where(columns == at, column, rest)

    return jnp.where(rows >= columns, _loop(x.shape[-1], step, x), 0)


def _reflected(x: Array, packed: Array, scale: Array, at: Array) -> Array:
    rows = _counters(x)[0]
    vector = jnp.where(rows > at, _column(packed, at), (rows == at).astype(x.dtype))
    return x - scale * vector * (vector * x).sum(-2, keepdims=True)


def householder(x: Array) -> tuple[Array, Array]:
    """R, with the vectors of the reflections below it, and the scales of those."""
    rows, columns = _counters(x)
    count = min(x.shape[-2:])

    def step(at: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        x, scales = state
        column = _column(x, at)
        head, tail = _row(column, at), jnp.where(rows > at, column**2, 0).sum(-2, keepdims=True)
        length = jnp.where(head < 0, 1, -1) * jnp.sqrt(head**2 + tail)
        scale = jnp.where(tail == 0, 0, 1 - head / length)
        new = jnp.where(rows > at, column / (head - length), jnp.where(rows == at, length, column))
        x = jnp.where((columns == at) & (tail != 0), new, x)
        x = jnp.where(columns > at, _reflected(x, x, scale, at), x)
        return x, jnp.where(jnp.arange(count) == at, scale[..., 0], scales)

    return _loop(count, step, (x, jnp.zeros((*x.shape[:-2], count), x.dtype)))  # type: ignore[no-any-return]


def orthogonal(packed: Array, scales: Array) -> Array:
    """The square product of the reflections."""
    count = scales.shape[-1]

    def step(done: Array, q: Array) -> Array:
        at = count - 1 - done
        return _reflected(q, packed, _column(scales[..., None, :], at), at)

    return _loop(count, step, identity(packed, packed.shape[-2]))


def orthogonalized(x: Array) -> tuple[Array, Array]:
    """x @ v and the rotation v, which makes its columns orthogonal: one-sided Jacobi.

    So the lengths of those columns are the singular values, in no order.
    """
    height, width = x.shape[-2:]
    half = (width + 1) // 2
    both = jnp.concatenate([x, identity(x, width)], -2)
    both = jnp.concatenate([both, jnp.zeros_like(both[..., : width % 2])], -1)

    def step(_: Array, both: Array) -> Array:
        p, q = both[..., :half], both[..., half:]
        pp, qq, pq = (
            (a * b)[..., :height, :].sum(-2, keepdims=True) for a, b in ((p, p), (q, q), (p, q))
        )
        cotangent = (qq - pp) / (2 * pq)
        tangent = jnp.where(cotangent < 0, -1, 1) / (
            jnp.abs(cotangent) + jnp.sqrt(1 + cotangent**2)
        )
        tangent = jnp.where(pq == 0, 0, tangent)
        cos = lax.rsqrt(1 + tangent**2)
        p, q = cos * (p - tangent * q), cos * (q + tangent * p)
        if half == 1:
            return jnp.concatenate([p, q], -1)
        # A round robin: all columns but the first move on by one seat.
        return jnp.concatenate([p[..., :1], q[..., :1], p[..., 1:-1], q[..., 1:], p[..., -1:]], -1)

    both = _loop(_SWEEPS * (2 * half - 1), step, both)[..., :width]
    return both[..., :height, :], both[..., height:, :]


def exponential(x: Array) -> Array:
    """Halve until a Taylor series is exact, and square the sum as many times."""
    norm = jnp.abs(x).sum(-1, keepdims=True).max(-2, keepdims=True)
    halvings = jnp.where(jnp.isfinite(norm), jnp.ceil(jnp.log2(jnp.maximum(norm, 1))), 0)
    small, found = x * jnp.exp2(-halvings), (one := identity(x, x.shape[-1]))
    for term in range(11, 0, -1):
        found = one + small @ found / np.float32(term)

    def square(state: tuple[Array, Array]) -> tuple[Array, Array]:
        done, found = state
        return done + 1, jnp.where(done < halvings, found @ found, found)

    return lax.while_loop(lambda state: state[0] < halvings.max(), square, (jnp.float32(0), found))[
        1
    ]
