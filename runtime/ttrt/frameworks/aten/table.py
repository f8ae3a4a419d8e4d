"""The table of lowerings.

A lowering takes `out`, the shape and dtype of the (first) result as torch works them out, and then
the operator's own arguments. Its results are cast to torch's dtypes afterwards.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
import torch

from ttrt.errors import UnsupportedError

Array = Any
Out = Any
Lowering = Callable[..., Any]
_F = TypeVar("_F", bound=Lowering)

LOWERINGS: dict[str, Lowering] = {}
"""By the operator's name, for all its overloads."""

# A card has no 64-bit types.
_NARROWED = {torch.int64: "int32", torch.uint64: "uint32", torch.float64: "float32"}


def lowers(*names: str) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


def jax_dtype(dtype: torch.dtype) -> Any:
    if dtype == torch.float16:
        raise UnsupportedError("a card has no float16; convert the model with .bfloat16()")
    if dtype.is_complex:
        raise UnsupportedError(f"{dtype} is not supported; use pairs of real numbers")
    return jnp.dtype(_NARROWED.get(dtype) or str(dtype).removeprefix("torch."))


def cast(value: Any, dtype: Any) -> Array:
    """A tensor or a Python number as `dtype`. Limits of a 64-bit type become those of this one."""
    if isinstance(value, int) and jnp.issubdtype(dtype, jnp.signedinteger):
        value = max(min(value, jnp.iinfo(dtype).max), jnp.iinfo(dtype).min)
    return value.astype(dtype) if hasattr(value, "astype") else jnp.asarray(value).astype(dtype)


def widened(x: Array) -> Array:
    """torch works in float32 inside an operator, and rounds to bfloat16 once."""
    return x.astype(jnp.float32)
