"""The two tables of operators, and what their entries share.

An operator is known by its namespace and overload: `aten::add.Tensor`, or `aten::abs` for a default
overload. A name given here with no namespace is aten's.

A *lowering* is a JAX function. It takes an `Out` and then the operator's own arguments, and its
results are given torch's shapes and dtypes afterwards. Of several results, one may be a function
that computes it if it is used.

A *rewrite* is a decomposition of our own: the operator in terms of other PyTorch operators.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
import torch

from ttrt.errors import UnsupportedError

Array = Any
Lowering = Callable[..., Any]
_F = TypeVar("_F", bound=Callable[..., Any])

LOWERINGS: dict[str, Lowering] = {}
REWRITES: dict[str, Callable[..., Any]] = {}
KEPT_WHOLE = tuple(
    getattr(torch.ops.aten, name).default
    for name in ("linear", "one_hot", "scaled_dot_product_attention")
)
"""These have lowerings, but a tracer takes them apart unless it is told not to."""
EXAMPLES = "ttrt_examples"

INT32, INT64 = torch.iinfo(torch.int32), torch.iinfo(torch.int64)
# A card has no 64-bit types.
_NARROWED = {torch.int64: "int32", torch.float64: "float32"}


class Out(NamedTuple):
    """The (first) result, as torch works it out."""

    shape: tuple[int, ...]
    dtype: Any
    node: Any = None
    """The graph's node that is being lowered."""
    is_optimized: bool = False
    """Whether the compiler will keep the card's fused ops, as it does above level 0."""

    @property
    def examples(self) -> Any:
        """Its positional arguments as torch has them: tensors with strides, but no values."""
        return self.node.meta[EXAMPLES]


def named(names: str) -> list[str]:
    return [name if "::" in name else f"aten::{name}" for name in names.split()]


@cache
def name_of(target: Any) -> str:
    """What a node of a graph calls, as the tables spell it."""
    if hasattr(target, "overloadpacket"):
        return str(target).replace(".", "::", 1).removesuffix(".default")
    return str(getattr(target, "__name__", target))


def _registering(table: dict[str, Any]) -> Callable[[str], Callable[[_F], _F]]:
    def for_names(names: str) -> Callable[[_F], _F]:
        def register(function: _F) -> _F:
            table.update(dict.fromkeys(named(names), function))
            return function

        return register

    return for_names


lowers, rewrites = _registering(LOWERINGS), _registering(REWRITES)


@cache
def jax_dtype(dtype: torch.dtype) -> Any:
    if dtype == torch.float16:
        raise UnsupportedError("a card has no float16; convert the model with .bfloat16()")
    if dtype.is_complex:
        raise UnsupportedError(f"{dtype} is not supported; use pairs of real numbers")
    if dtype == torch.uint64 or (dtype.is_floating_point and dtype.itemsize == 1):
        raise UnsupportedError(f"a card has no {dtype}")
    return jnp.dtype(_NARROWED.get(dtype) or str(dtype).removeprefix("torch."))


def is_static(example: object) -> bool:
    """Whether this is a tensor whose shape does not depend on values."""
    return isinstance(example, torch.Tensor) and all(type(size) is int for size in example.shape)


def is_integer(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.integer))


def cast(value: Any, dtype: Any) -> Array:
    """A tensor or a Python number as `dtype`, as torch converts it."""
    if isinstance(value, int | float):
        if is_integer(dtype) and not min(jnp.iinfo(dtype).min, INT32.min) <= value <= max(
            jnp.iinfo(dtype).max, INT32.max
        ):
            raise UnsupportedError(f"the constant {value} does not fit in a card's 32-bit integers")
        with np.errstate(over="ignore"):
            return jnp.asarray(np.asarray(int(value) if is_integer(dtype) else value).astype(dtype))
    if value.dtype == dtype:
        return value
    if dtype == jnp.bool_:
        return value != 0
    if is_integer(dtype) and jnp.iinfo(dtype).bits < 32:
        return wrapped(value.astype(jnp.int32), dtype)
    return value.astype(dtype)


def wrapped(x: Array, dtype: Any) -> Array:
    """int32 as a narrower type. A device holds those in 32 bits, so they do not wrap unaided."""
    limits = jnp.iinfo(dtype)
    return (((x - limits.min) & (limits.max - limits.min)) + limits.min).astype(dtype)


def filler(value: Any, dtype: Any) -> Array:
    """A number to fill a tensor with. The limits of int64 stand for infinity, and stay limits."""
    if is_integer(dtype) and isinstance(value, int) and value in (INT64.min, INT64.max):
        value = INT32.max if value > 0 else INT32.min
    return cast(value, dtype)


def working(x: Array) -> Array:
    """Narrow integers are computed in 32 bits, and wrap when the result gets its dtype."""
    return x.astype(jnp.int32) if is_integer(x.dtype) and x.dtype.itemsize < 4 else x


def widened(x: Array) -> Array:
    """torch works in float32 inside an operator, and rounds to bfloat16 once."""
    return x.astype(jnp.float32)


def lifted(x: Array, dim: int) -> tuple[Array, int]:
    """A tensor and one of its dimensions, counted from the first. To torch, a scalar has one."""
    return (x, dim % x.ndim) if x.ndim else (x.reshape(1), 0)
