"""Reductions, scans and orderings."""

import numpy as np
import torch

from ttrt.arithmetic.base import Arithmetic
from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ops.registry import Operands, Result, op
from ttrt.tensor.shards import Shard


# torch accumulates these in float32 by itself, and reduces everything when given no dimensions.
@op("sum", operands=Operands.MATCHED)
def total(input: Shard, dim_arg: list[int] | None, keep_dim: bool, arithmetic: Arithmetic) -> Shard:
    return arithmetic.sum(input, dim_arg, keep_dim)


@op("max", operands=Operands.STORED)
def maximum(input: Shard, dim_arg: list[int] | None, keep_dim: bool) -> Shard:
    return input.amax(dim_arg or (), keep_dim)


@op("min", operands=Operands.STORED)
def minimum(input: Shard, dim_arg: list[int] | None, keep_dim: bool) -> Shard:
    return input.amin(dim_arg or (), keep_dim)


@op("mean")
def mean(input: Shard, dim_arg: list[int] | None, keep_dim: bool, result: Result) -> Shard:
    if input.is_floating_point() or result.type.dtype.is_float:
        values = input if input.is_floating_point() else input.double()
        return result.arithmetic.mean(values, dim_arg, keep_dim)
    sums = input.sum(dim_arg, keep_dim)
    return torch.div(sums, max(input.numel() // max(sums.numel(), 1), 1), rounding_mode="trunc")


@op("prod")
def product(input: Shard, dim_arg: int | None, keep_dim: bool) -> Shard:
    return input.prod() if dim_arg is None else input.prod(dim_arg, keep_dim)


@op("reduce_bitwise_and", "reduce_bitwise_or", "reduce_bitwise_xor", operands=Operands.STORED)
def bitwise_reduction(input: Shard, dim_arg: list[int] | None, keep_dim: bool, op: Op) -> Shard:
    combine = getattr(np, op.name.removeprefix("reduce_"))  # torch has no such reductions.
    axes = tuple(dim_arg) if dim_arg else None
    return torch.as_tensor(combine.reduce(input.long().numpy(), axes, keepdims=keep_dim))


@op("argmax", operands=Operands.STORED)
def argmax(input: Shard, dim: int | None, keep_dim: bool) -> Shard:
    return input.argmax(dim, keep_dim)


@op("cumsum")
def cumsum(input: Shard, dim: int, result: Result) -> Shard:
    return _as_result_kind(input, result).cumsum(dim)


@op("cumprod")
def cumprod(input: Shard, dim: int, result: Result) -> Shard:
    return _as_result_kind(input, result).cumprod(dim)


@op("cumulative", operands=Operands.STORED)
def running_extreme(input: Shard, dim: int, reduction: str, reverse: bool) -> Shard:
    scan = {"Max": torch.cummax, "Min": torch.cummin}[reduction]
    return scan(input.flip(dim), dim)[0].flip(dim) if reverse else scan(input, dim)[0]


def _as_result_kind(input: Shard, result: Result) -> Shard:
    """A scan converts between integer and float before it accumulates."""
    if input.is_floating_point() == result.type.dtype.is_float:
        return input
    return input.double() if result.type.dtype.is_float else result.cast(input).long()


@op("sort", operands=Operands.STORED)
def sort(input: Shard, dim: int, descending: bool) -> tuple[Shard, Shard]:
    values, indices = input.sort(dim=dim, descending=descending, stable=True)
    return values, indices


@op("topk", operands=Operands.STORED)
def topk(input_tensor: Shard, k: int, dim: int, largest: bool) -> tuple[Shard, Shard]:
    if k > input_tensor.shape[dim]:
        raise Error(f"cannot take the top {k} of {input_tensor.shape[dim]}")
    values, indices = sort(input_tensor, dim, descending=largest)
    return values.narrow(dim, 0, k), indices.narrow(dim, 0, k)
