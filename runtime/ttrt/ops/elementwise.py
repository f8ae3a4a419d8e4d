"""Elementwise ops. Operands broadcast, and integers wrap at their width."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from ttrt.arithmetic.base import Arithmetic
from ttrt.errors import UnsupportedError
from ttrt.ir.fields import Record
from ttrt.ir.program import Op
from ttrt.ops.activations import DISCRETE_UNARY, UNARY, activate
from ttrt.ops.registry import KERNELS, Implementation, Operands, Result, op
from ttrt.tensor.shards import Shard

_BINARY: dict[str, Callable[[Shard, Shard], Shard]] = {
    "add": torch.add,
    "atan2": torch.atan2,
    "bitwise_and": torch.bitwise_and,
    "bitwise_or": torch.bitwise_or,
    "bitwise_right_shift": torch.bitwise_right_shift,
    "bitwise_xor": torch.bitwise_xor,
    "logical_left_shift": torch.bitwise_left_shift,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "multiply": torch.mul,
    "pow_tensor": torch.pow,
    "subtract": torch.sub,
}
_DISCRETE_BINARY: dict[str, Callable[[Shard, Shard], Shard]] = {
    "eq": torch.eq,
    "ge": torch.ge,
    "gt": torch.gt,
    "le": torch.le,
    "logical_and": torch.logical_and,
    "logical_or": torch.logical_or,
    "logical_xor": torch.logical_xor,
    "lt": torch.lt,
    "ne": torch.ne,
}


def _register(table: dict[str, Any], *parameters: str) -> None:
    for name, formula in table.items():
        KERNELS[name] = Implementation(formula, parameters, operands=Operands.UNIFORM)


_register(UNARY, "input")
_register(DISCRETE_UNARY, "input")
_register(_BINARY, "lhs", "rhs")
_register(_DISCRETE_BINARY, "lhs", "rhs")


def with_activations(
    formula: Callable[..., Shard],
    arithmetic: Arithmetic,
    activations: list[Record],
    input_tensor_a_activations: list[Record],
    input_tensor_b_activations: list[Record],
) -> Callable[..., Shard]:
    """A binary formula with the activations that later compilers fuse around it."""

    def fused(lhs: Shard, rhs: Shard, **attributes: Any) -> Shard:
        lhs = activate(lhs, arithmetic, *input_tensor_a_activations)
        rhs = activate(rhs, arithmetic, *input_tensor_b_activations)
        values = formula(lhs, rhs, **attributes)
        return activate(
            values.to(lhs.dtype) if values.dtype == torch.bool else values, arithmetic, *activations
        )

    return fused


@op("divide", operands=Operands.UNIFORM)
def divide(lhs: Shard, rhs: Shard, result: Result) -> Shard:
    if lhs.is_floating_point():
        return lhs / rhs
    if result.type.dtype.is_float:
        return lhs.double() / rhs
    # As in XLA, x / 0 has all bits set.
    quotient = torch.div(lhs.long(), _divisor(rhs), rounding_mode="trunc")
    return quotient.masked_fill(rhs == 0, -1)


@op("remainder", operands=Operands.UNIFORM)
def remainder(lhs: Shard, rhs: Shard) -> Shard:
    """Takes the sign of the divisor, as ttnn's does. As in XLA, an integer modulo 0 is itself."""
    if lhs.is_floating_point():
        return torch.remainder(lhs, rhs)
    return torch.where(rhs == 0, lhs, torch.remainder(lhs.long(), _divisor(rhs)))


def _divisor(values: Shard) -> Shard:
    """Nothing that traps: no 0, and int64 for INT_MIN / -1, even under a scalar dividend."""
    return values.long().masked_fill(values == 0, 1)


@op("logical_right_shift", operands=Operands.UNIFORM)
def logical_right_shift(lhs: Shard, rhs: Shard, op: Op) -> Shard:
    unsigned = lhs.long() & (1 << op["lhs"].dtype.bits) - 1
    return torch.bitwise_right_shift(unsigned, rhs.long())


@op("pow_scalar", operands=Operands.UNIFORM)
def pow_scalar(lhs: Shard, rhs: float) -> Shard:
    whole = not lhs.is_floating_point() and float(rhs).is_integer()
    return torch.pow(lhs.long(), torch.tensor(int(rhs))) if whole else torch.pow(lhs, rhs)


@op("cbrt")
def cbrt(input: Shard) -> Shard:
    return input.double().abs().pow(1 / 3).copysign(input)


@op("leaky_relu", operands=Operands.UNIFORM)
def leaky_relu(input: Shard, parameter: float) -> Shard:
    return functional.leaky_relu(input, parameter)


@op("clamp_scalar", operands=Operands.UNIFORM)
def clamp_scalar(input: Shard, min: float, max: float, op: Op) -> Shard:
    if input.is_floating_point():
        return input.float().clamp(min, max) if input.itemsize < 4 else input.clamp(min, max)
    if op["input"].dtype == "uint32":  # Its bounds are stored as int32.
        min, max = (b % 2**32 if isinstance(b, int) else b for b in (min, max))
    return input.clamp(_saturated(min, input.dtype), _saturated(max, input.dtype))


def _saturated(value: float, dtype: torch.dtype) -> int:
    return int(min(max(value, torch.iinfo(dtype).min), torch.iinfo(dtype).max))


@op("clamp_tensor", operands=Operands.UNIFORM)
def clamp_tensor(input: Shard, min: Shard, max: Shard) -> Shard:
    return input.clamp(min, max)


@op("where", operands=Operands.MATCHED)
def where(first: Shard, second: Shard, third: Shard) -> Shard:
    if second.dtype != third.dtype:
        second, third = second.double(), third.double()
    return torch.where(first.bool(), second, third)


@op("gelu_bw")
def gelu_backward(grad: Shard, input: Shard, approximate: str | None) -> Shard:
    approximate = approximate or "none"
    if approximate not in ("none", "tanh"):
        raise UnsupportedError(f"the approximation {approximate!r} is not supported")
    operands = torch.broadcast_tensors(grad, input)
    gradient: Shard = torch.ops.aten.gelu_backward(*operands, approximate=approximate)
    return gradient
