"""Ops that rearrange values without changing them. Most return views."""

import torch
from torch.nn import functional

from ttrt.errors import Error
from ttrt.ops.registry import Operands, Result, op
from ttrt.tensor.indexing import IndexRangeError
from ttrt.tensor.shards import Shard


@op("reshape", operands=Operands.STORED)
def reshape(input: Shard, shape: list[int]) -> Shard:
    return input.reshape(*shape) if shape else input.reshape(())  # Unpacked, it parses faster.


@op("permute", operands=Operands.STORED)
def permute(input: Shard, permutation: list[int]) -> Shard:
    return input.permute(*permutation) if permutation else input.permute(())


@op("transpose", operands=Operands.STORED)
def transpose(input: Shard, dim0: int, dim1: int) -> Shard:
    return input.transpose(dim0, dim1)


@op("concat", operands=Operands.MATCHED)
def concat(inputs: list[Shard], dim: int) -> Shard:
    return torch.cat(inputs, dim)


@op("repeat", operands=Operands.STORED)
def repeat(input: Shard, repeat_dims: list[int]) -> Shard:
    sizes = (1,) * (len(repeat_dims) - input.dim()) + tuple(input.shape)
    pairs = list(zip(sizes, repeat_dims, strict=False))
    if len(sizes) == len(repeat_dims) and all(1 in pair for pair in pairs):  # A broadcast.
        return input.expand([size * times for size, times in pairs])
    return input.tile(repeat_dims)


@op("repeat_interleave", operands=Operands.STORED)
def repeat_interleave(input: Shard, repeats: int, dim: int) -> Shard:
    end = dim % input.dim() + 1
    copies = input.unsqueeze(end).expand(*input.shape[:end], repeats, *input.shape[end:])
    return copies.flatten(end - 1, end)


@op("pad", operands=Operands.STORED)
def pad(input: Shard, padding: list[int], value: float, result: Result) -> Shard:
    sides = list(zip(padding[::2], padding[1::2], strict=True))
    fill = result.cast(torch.tensor(value, dtype=torch.float32)).item()
    return functional.pad(input, [size for pair in reversed(sides) for size in pair], value=fill)


@op("slice_static", operands=Operands.STORED)
def slice_static(input: Shard, begins: list[int], ends: list[int], step: list[int]) -> Shard:
    if min(step, default=1) > 0:
        return input[tuple(map(slice, begins, ends, step))]
    for dim, bounds in enumerate(zip(begins, ends, step, strict=True)):
        chosen = range(input.shape[dim])[slice(*bounds)]
        input = input.index_select(dim, torch.tensor(chosen, dtype=torch.int64))
    return input


@op("slice_dynamic", operands=Operands.STORED)
def slice_dynamic(
    input: Shard, begins: Shard, ends: Shard, step: list[int] | None, result: Result
) -> Shard:
    starts, stops = (bounds.long().flatten().tolist() for bounds in (begins, ends))
    if not len(starts) == len(stops) == input.dim():
        raise Error(f"a slice of {list(input.shape)} needs {input.dim()} begins and ends")
    part = slice_static(input, starts, stops, step or [1] * input.dim())
    if part.shape != result.shape:
        raise IndexRangeError(
            f"the slice from {starts} to {stops} of {list(input.shape)} "
            f"does not have the declared shape {list(result.shape)}"
        )
    return part
