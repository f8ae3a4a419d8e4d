"""The operators of torch.linalg, on the factorizations."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from ttrt.errors import UnsupportedError
from ttrt.frameworks.aten import factorizations
from ttrt.frameworks.aten.factorizations import diagonal, identity, permutation, substituted
from ttrt.frameworks.aten.reductions import place_of
from ttrt.frameworks.aten.table import Array, Out, lowers


def _status(failed: Array) -> Array:
    """As LAPACK reports it: the first step that failed, counted from 1, or 0."""
    return jnp.where(failed.any(-1), place_of(jnp.argmax, failed, -1) + 1, 0)


@lowers("linalg_lu_factor_ex")
def lu_factor(_: Out, x: Array, *, pivot: bool = True, check_errors: bool = False) -> list[Any]:
    if not pivot:
        raise UnsupportedError("pivot=False is not supported, as on the CPU")
    packed, pivots = factorizations.lu(x)
    return [packed, pivots, lambda: _status(diagonal(packed) == 0)]


@lowers("lu_unpack")
def lu_unpack(_: Out, packed: Array, pivots: Array, *wanted: bool) -> list[Any]:
    count = min(packed.shape[-2:])
    return [
        lambda: permutation(packed, pivots).mT,
        lambda: jnp.tril(packed[..., :count], -1) + jnp.eye(packed.shape[-2], count),
        lambda: jnp.triu(packed[..., :count, :]),
    ]


@lowers("linalg_lu")
def lu(out: Out, x: Array, *, pivot: bool = True) -> list[Any]:
    return lu_unpack(out, *lu_factor(out, x, pivot=pivot)[:2])


@lowers("linalg_lu_solve")
def lu_solve(
    _: Out, packed: Array, pivots: Array, b: Array, *, left: bool = True, adjoint: bool = False
) -> Array:
    b, swaps = b if left else b.mT, permutation(packed, pivots)
    if left != adjoint:
        x = substituted(packed, substituted(packed, swaps @ b, upper=False, unit=True), upper=True)
    else:
        x = substituted(packed.mT, b, upper=False)
        x = swaps.mT @ substituted(packed.mT, x, upper=True, unit=True)
    return x if left else x.mT


@lowers("_linalg_solve_ex")
def solve(
    out: Out, a: Array, b: Array, *, left: bool = True, check_errors: bool = False
) -> list[Any]:
    packed, pivots, status = lu_factor(out, a)
    b = b[..., None] if b.ndim == 1 or b.shape == a.shape[:-1] else b
    return [lambda: lu_solve(out, packed, pivots, b, left=left), packed, pivots, status]


@lowers("linalg_inv_ex")
def inverse(out: Out, x: Array, *, check_errors: bool = False) -> list[Any]:
    packed, pivots, status = lu_factor(out, x)
    return [lambda: lu_solve(out, packed, pivots, identity(x, x.shape[-1])), status]


def _signed_diagonal(packed: Array, pivots: Array) -> Array:
    return jnp.where(pivots == jnp.arange(1, pivots.shape[-1] + 1), 1, -1) * diagonal(packed)


@lowers("_linalg_det")
def determinant(_: Out, x: Array) -> list[Any]:
    factors = factorizations.lu(x)
    return [_signed_diagonal(*factors).prod(-1), *factors]


@lowers("_linalg_slogdet")
def log_determinant(_: Out, x: Array) -> list[Any]:
    factors = factorizations.lu(x)
    terms = _signed_diagonal(*factors)
    return [jnp.sign(terms).prod(-1), jnp.log(jnp.abs(terms)).sum(-1), *factors]


@lowers("linalg_solve_triangular")
def solve_triangular(
    _: Out, a: Array, b: Array, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Array:
    if left:
        return substituted(a, b, upper=upper, unit=unitriangular)
    return substituted(a.mT, b.mT, upper=not upper, unit=unitriangular).mT


@lowers("triangular_solve")
def triangular_solve(
    out: Out, b: Array, a: Array, upper: bool = True, transpose: bool = False, unit: bool = False
) -> list[Any]:
    return [
        lambda: substituted(a.mT if transpose else a, b, upper=upper != transpose, unit=unit),
        lambda: jnp.broadcast_to(a, out.shape[:-2] + a.shape[-2:]),
    ]


@lowers("cholesky")
def cholesky(_: Out, x: Array, upper: bool = False) -> Array:
    return factorizations.cholesky(x.mT).mT if upper else factorizations.cholesky(x)


@lowers("linalg_cholesky_ex")
def cholesky_ex(
    out: Out, x: Array, *, upper: bool = False, check_errors: bool = False
) -> list[Any]:
    factor = cholesky(out, x, upper)
    return [factor, lambda: _status(~(diagonal(factor) > 0))]


@lowers("cholesky_solve")
def cholesky_solve(_: Out, b: Array, factor: Array, upper: bool = False) -> Array:
    lower = factor.mT if upper else factor
    return substituted(lower.mT, substituted(lower, b, upper=False), upper=True)


@lowers("cholesky_inverse")
def cholesky_inverse(out: Out, factor: Array, upper: bool = False) -> Array:
    return cholesky_solve(out, identity(factor, factor.shape[-1]), factor, upper)


@lowers("geqrf")
def geqrf(_: Out, x: Array) -> list[Array]:
    return list(factorizations.householder(x))


@lowers("linalg_householder_product")
def householder_product(out: Out, packed: Array, scales: Array) -> Array:
    return factorizations.orthogonal(packed, scales)[..., : out.shape[-1]]


@lowers("ormqr")
def ormqr(
    _: Out, packed: Array, scales: Array, x: Array, left: bool = True, transpose: bool = False
) -> Array:
    q = factorizations.orthogonal(packed, scales)
    q = q.mT if transpose else q
    return q @ x if left else x @ q


@lowers("linalg_qr")
def qr(out: Out, x: Array, mode: str = "reduced") -> list[Any]:
    packed, scales = factorizations.householder(x)
    height = x.shape[-2] if mode == "complete" else min(x.shape[-2:])
    return [lambda: householder_product(out, packed, scales), jnp.triu(packed[..., :height, :])]


def _size(x: Array) -> Array:
    """To divide by, so that no square overflows."""
    largest = jnp.abs(x).max((-2, -1), keepdims=True)
    return jnp.where(largest == 0, 1, largest)


def _singular_values(x: Array) -> Array:
    tall = x if x.shape[-2] >= x.shape[-1] else x.mT
    columns, _ = factorizations.orthogonalized(tall / _size(x))
    return jnp.sort(jnp.sqrt((columns**2).sum(-2)) * _size(x)[..., 0], descending=True)


def _vectors() -> Array:
    raise UnsupportedError("LAPACK chooses the signs of the vectors; use svdvals, eigvalsh or pinv")


@lowers("_linalg_svd")
def svd(_: Out, x: Array, *settings: object, driver: object = None) -> list[Any]:
    return [_vectors, lambda: _singular_values(x), _vectors]


def _symmetric(x: Array) -> Array:
    return jnp.tril(x) + jnp.tril(x, -1).mT


@lowers("_linalg_eigh")
def eigh(_: Out, x: Array, triangle: str = "L", compute_v: bool = True) -> list[Any]:
    def values() -> Array:
        """Shifted until none is negative, they are the singular values."""
        whole = _symmetric(x if triangle.upper() == "L" else x.mT)
        shift = jnp.abs(whole).sum(-1).max(-1, keepdims=True)
        return jnp.sort(_singular_values(whole + shift[..., None] * jnp.eye(x.shape[-1])) - shift)

    return [values, _vectors]


@lowers("linalg_pinv.atol_rtol_tensor")
def pseudoinverse(
    out: Out, x: Array, *, atol: Array = None, rtol: Array = None, hermitian: bool = False
) -> Array:
    x = _symmetric(x) if hermitian else x
    if x.shape[-2] < x.shape[-1]:
        return pseudoinverse(out, x.mT, atol=atol, rtol=rtol).mT
    atol = jnp.zeros(()) if atol is None else atol
    if rtol is None:
        rtol = jnp.where(atol > 0, 0, np.finfo(np.float32).eps * x.shape[-2])
    columns, rotation = factorizations.orthogonalized(x / _size(x))
    values = jnp.sqrt((columns**2).sum(-2, keepdims=True))
    floor = jnp.maximum(
        atol[..., None, None] / _size(x), rtol[..., None, None] * values.max(-1, keepdims=True)
    )
    return rotation @ jnp.where(values > floor, columns / values**2, 0).mT / _size(x)


@lowers("linalg_matrix_exp")
def matrix_exp(_: Out, x: Array) -> Array:
    return factorizations.exponential(x.astype(jnp.float32))
