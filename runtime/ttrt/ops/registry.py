"""How a formula becomes an op.

A formula's parameters are named after the fields of its op (`in` is `input`). Tensors arrive as
shards, and a field may be absent only if its annotation allows None. A formula may also ask for:

- `result`: the `Result` that it is to produce (the first, if there are several)
- `op`: the whole `Op`, for declared types
- `device_index`: the device that it is computing for
- `grid`: the `Grid`. Such a formula is a collective, and takes and returns `Shards`

It returns its results in order, then a new value for each field that it `writes`. It must not
modify an operand.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from types import NoneType
from typing import Any, TypeVar, get_args

import torch

from ttrt.ir.program import Op
from ttrt.ir.types import Shape, TensorType
from ttrt.tensor.casts import CARRIERS, cast, computable
from ttrt.tensor.shards import Shard

_F = TypeVar("_F", bound=Callable[..., Any])

CONTEXT_PARAMETERS = frozenset({"result", "op", "device_index", "grid"})


class Operands(Enum):
    """The dtypes in which a formula gets its operands. Unsigned types always come widened."""

    STORED = auto()  # As they are.
    MATCHED = auto()  # Floats in the widest float type among operands and results.
    WIDE = auto()  # Floats in at least float32, so that a formula of many steps rounds once.
    UNIFORM = auto()  # All in one type that holds each exactly.


@dataclass(frozen=True)
class Result:
    """A declared result. In a `precise` run, floats are float64 and are never rounded."""

    type: TensorType
    precise: bool

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> torch.dtype:
        """The torch dtype to compute it in."""
        if self.precise and self.type.dtype.is_float:
            return torch.float64
        return computable(CARRIERS[self.type.dtype])

    def cast(self, values: Shard) -> Shard:
        """`values` in the result's dtype, by ttnn's rules for a typecast."""
        if self.precise and self.type.dtype.is_float:
            return values if values.is_floating_point() else values.double()
        if self.type.dtype.is_block_float:
            return values.float()  # It is rounded like any result.
        return cast(values, self.type.dtype, on_device=self.type.on_device)


@dataclass(frozen=True)
class Kernel:
    formula: Callable[..., Any]
    parameters: tuple[str, ...]
    optional: frozenset[str] = frozenset()
    operands: Operands = Operands.WIDE
    tuning: tuple[str, ...] = ()
    """Fields, beyond the catalog's, that only steer the hardware."""
    writes: tuple[str, ...] = ()
    """Operand fields that the op updates in place."""
    indexes: Mapping[str, Callable[[Op], int]] = field(default_factory=dict)
    """Operand fields that hold indices, each with its exclusive bound."""
    discrete: bool = False
    """Whether a rounding error in an operand can flip the result, as in a comparison."""
    copies: bool = False
    """Whether the result is the first operand's values, if their dtypes are the same."""
    logs: bool = False

    @property
    def is_pure(self) -> bool:
        """Whether it only computes its results, from the shards of one device."""
        return not self.logs and "grid" not in self.parameters


KERNELS: dict[str, Kernel] = {}


def op(*names: str, **traits: Any) -> Callable[[_F], _F]:
    """Register a formula under the MLIR names of its ops. `traits` are fields of `Kernel`."""

    def register(formula: _F) -> _F:
        parameters = inspect.signature(formula).parameters
        optional = {name for name, p in parameters.items() if NoneType in get_args(p.annotation)}
        kernel = Kernel(formula, tuple(parameters), frozenset(optional), **traits)
        KERNELS.update(dict.fromkeys(names, kernel))
        return formula

    return register
