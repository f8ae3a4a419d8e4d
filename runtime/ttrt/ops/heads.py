"""Ops that cut projections into attention heads, and join heads again."""

import torch
from torch.nn import functional

from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.specs.attention import batch_offsets
from ttrt.ir.types import TILE
from ttrt.ops.registry import Operands, Result, op
from ttrt.tensor.indexing import checked_indices
from ttrt.tensor.shards import Shard


@op("concatenate_heads", operands=Operands.STORED)
def concatenate_heads(input: Shard) -> Shard:
    return input.transpose(1, 2).flatten(2)


@op("nlp_concat_heads", operands=Operands.STORED)
def nlp_concat_heads(input: Shard) -> Shard:
    return concatenate_heads(input)[:, None]


@op("nlp_concat_heads_decode", operands=Operands.STORED)
def nlp_concat_heads_decode(input: Shard, num_heads: int, result: Result) -> Shard:
    """From [1, users, heads, width]. Heads past `num_heads` are padding, as may be result rows."""
    output, users = input[:, None, :, :num_heads].flatten(3), input.shape[1]
    return functional.pad(output, (0, 0, 0, -users % TILE)) if result.shape[-2] > users else output


def _split(fused: Shard, num_heads: int, num_kv_heads: int | None, groups: int = 1) -> list[Shard]:
    """Queries, keys and values as [..., heads, width], from `groups` runs of the three."""
    counts = [num_heads, *[num_heads if num_kv_heads is None else num_kv_heads] * 2]
    if not all(counts) or fused.shape[-1] % sum(counts) or num_heads % groups:
        raise Error(f"{fused.shape[-1]} features do not split into {counts} heads")
    heads = torch.unflatten(fused, -1, (groups, sum(counts) // groups, -1))
    return [
        part.flatten(-3, -2) for part in heads.split_with_sizes([n // groups for n in counts], -2)
    ]


@op("split_query_key_value_and_split_heads", operands=Operands.STORED)
def split_heads(
    input: Shard,
    kv_input: Shard | None,
    num_heads: int,
    num_kv_heads: int | None,
    transpose_key: bool,
    op: Op,
) -> tuple[Shard, Shard, Shard]:
    """In sharded memory, each key and value head comes right after its own query heads."""
    memory, groups = op["input"].type.memory, 1
    if memory and memory.is_sharded:
        if kv_input is not None:
            raise Error("a sharded input must hold the keys and values too")
        groups = num_kv_heads or num_heads
    fused = input if kv_input is None else torch.cat([input, kv_input], -1)
    query, key, value = (
        t.transpose(-3, -2) for t in _split(fused, num_heads, num_kv_heads, groups)
    )
    return query, key.mT if transpose_key else key, value


@op("nlp_create_qkv_heads_decode", operands=Operands.STORED)
def split_heads_decode(
    input: Shard,
    batch_offset: Shard | None,
    num_heads: int,
    num_kv_heads: int | None,
    slice_size: int | None,
    op: Op,
) -> tuple[Shard, ...]:
    """From [1, 1, users, features]: all the users, or `slice_size` of them from `batch_offset`."""
    if (batch_offset is None) != (slice_size is None):
        raise Error("it needs both batch_offset and slice_size, or neither")
    if batch_offset is not None and slice_size is not None:
        first = checked_indices(batch_offset, batch_offsets(op), "offsets that fit the batch")
        input = input.narrow(2, int(first), slice_size)
    return tuple(_split(input[0], num_heads, num_kv_heads))
