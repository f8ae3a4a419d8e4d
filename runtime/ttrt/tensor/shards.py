"""A value across devices.

Shards are never written to once made. That is what lets replicas, views, cached constants and the
caller's inputs share storage safely: an in-place op makes a new shard and rebinds its target.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

_T = TypeVar("_T")

Shard = torch.Tensor
Shards = Shard | tuple[Shard, ...]
"""One shard that every device has, or one for each device. Replicas are the same object."""


def joined(shards: Sequence[Shard]) -> Shards:
    first = shards[0]
    return first if all(shard is first for shard in shards) else tuple(shards)


def spread(value: Shards, count: int) -> tuple[Shard, ...]:
    return value if isinstance(value, tuple) else (value,) * count


def distinct(value: Shards) -> list[Shard]:
    return list({id(shard): shard for shard in spread(value, 1)}.values())


def once_each(function: Callable[..., _T], rows: Sequence[Sequence[object]]) -> list[_T]:
    """`function(*row)` for each row, called once for rows made of the very same objects."""
    results: dict[tuple[int, ...], _T] = {}
    keys = [tuple(map(id, row)) for row in rows]
    for key, row in zip(keys, rows, strict=True):
        if key not in results:
            results[key] = function(*row)
    return [results[key] for key in keys]


def map_shards(function: Callable[[Shard], Shard], value: Shards) -> Shards:
    if isinstance(value, tuple):
        return tuple(once_each(function, [(shard,) for shard in value]))
    return function(value)


def zip_shards(function: Callable[..., Shard], *values: Shards) -> Shards:
    """`function` of the shards that each device has."""
    count = max(len(spread(value, 1)) for value in values)
    return joined(once_each(function, [*zip(*(spread(x, count) for x in values), strict=True)]))


def raw_bytes(shard: Shard) -> torch.Tensor:
    """The elements' bytes in row-major order; a view if the shard is contiguous."""
    dense = shard.contiguous()
    return dense.as_strided((dense.numel(),), (1,)).view(torch.uint8)


def span_of(shard: Shard) -> int:
    """How many elements of its storage lie from its first to its last."""
    if shard.is_contiguous():
        return shard.numel()
    steps = zip(shard.shape, shard.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps)


def same_bits(first: Shard, second: Shard) -> bool:
    return first is second or torch.equal(raw_bytes(first), raw_bytes(second))


def storage_address(shard: Shard) -> int:
    return shard.untyped_storage().data_ptr()
