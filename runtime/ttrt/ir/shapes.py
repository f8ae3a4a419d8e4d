"""Arithmetic on shapes."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from ttrt.errors import Error
from ttrt.ir.types import Shape


def broadcast(*shapes: Shape) -> Shape:
    axes = [set(sizes) - {1} for sizes in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(sizes) > 1 for sizes in axes):
        raise Error(f"the shapes {', '.join(str(list(s)) for s in shapes)} do not broadcast")
    return tuple(max(sizes, default=1) for sizes in reversed(axes))


def axis(dim: int, rank: int) -> int:
    """`dim` counted from the front. A scalar has the axes of a vector."""
    if not -max(rank, 1) <= dim < max(rank, 1):
        raise Error(f"dimension {dim} is out of range for a tensor of rank {rank}")
    return dim % max(rank, 1)


def reshaped(shape: Shape, requested: Sequence[int]) -> Shape:
    """`requested`, with one -1 inferred."""
    volume, known = math.prod(shape), math.prod(size for size in requested if size != -1)
    result = tuple(volume // known if size == -1 and known else size for size in requested)
    if list(requested).count(-1) > 1 or min(result, default=0) < 0 or math.prod(result) != volume:
        raise Error(f"cannot reshape {list(shape)}, of {volume} elements, to {list(requested)}")
    return result


def with_size(shape: Shape, dim: int, size: int) -> Shape:
    dim = axis(dim, len(shape))
    return (*shape[:dim], size, *shape[dim + 1 :])
