"""How a formula becomes an op.

A formula's parameters are named after the fields of its op (`in` is `input`). Tensors arrive as
shards, and a field may be absent only if its annotation allows None. A formula may also ask for:

- `result`: the `Result` that it is to produce (the first, if there are several)
- `arithmetic`: the `Arithmetic` that its products, sums and functions are to go through
- `op`: the whole `Op`, for declared types
- `device_index`: the device that it is computing for
- `grid`: the `Grid`. Such a formula is a collective, and takes and returns `Shards`

It returns its results in order, then a new value for each field that its spec `writes`. It must not
modify an operand.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from types import NoneType
from typing import Any, TypeVar, get_args

import torch

from ttrt.arithmetic.base import Arithmetic
from ttrt.ir.types import Shape, TensorType
from ttrt.tensor.casts import CARRIERS, cast, computable
from ttrt.tensor.shards import Shard

_F = TypeVar("_F", bound=Callable[..., Any])

CONTEXT_PARAMETERS = frozenset({"result", "arithmetic", "op", "device_index", "grid"})


class Operands(Enum):
    """The dtypes in which a formula gets its operands. Unsigned types always come widened."""

    STORED = auto()  # As they are.
    MATCHED = auto()  # Floats in the widest float type among operands and results.
    WIDE = auto()  # Floats in at least float32, so that a formula of many steps rounds once.
    UNIFORM = auto()  # All in one type that holds each exactly.


@dataclass(frozen=True)
class Result:
    """A declared result, and the arithmetic that it is computed in."""

    type: TensorType
    arithmetic: Arithmetic

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @cached_property
    def is_unrounded(self) -> bool:
        return self.type.dtype.is_float and not self.arithmetic.rounds

    @cached_property
    def dtype(self) -> torch.dtype:
        """The torch dtype to compute it in."""
        if self.is_unrounded:
            return self.arithmetic.precision
        return computable(CARRIERS[self.type.dtype])

    def cast(self, values: Shard) -> Shard:
        """`values` in the result's dtype, by ttnn's rules for a typecast."""
        if self.is_unrounded:
            return values if values.is_floating_point() else values.double()
        if self.type.dtype.is_block_float:
            return values  # It is rounded like any result.
        return cast(values, self.type.dtype, on_device=self.type.on_device)


@dataclass(frozen=True)
class Implementation:
    formula: Callable[..., Any]
    parameters: tuple[str, ...]
    optional: frozenset[str] = frozenset()
    operands: Operands = Operands.WIDE

    @property
    def is_local(self) -> bool:
        """Whether a device's result depends only on its own operands."""
        return {"grid", "device_index"}.isdisjoint(self.parameters)


KERNELS: dict[str, Implementation] = {}


def op(*names: str, operands: Operands = Operands.WIDE) -> Callable[[_F], _F]:
    """Register a formula under the MLIR names of its ops. Each needs a spec too."""

    def register(formula: _F) -> _F:
        parameters = inspect.signature(formula).parameters
        optional = {name for name, p in parameters.items() if NoneType in get_args(p.annotation)}
        kernel = Implementation(formula, tuple(parameters), frozenset(optional), operands)
        KERNELS.update(dict.fromkeys(names, kernel))
        return formula

    return register
