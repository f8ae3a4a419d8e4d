"""Which block of a whole tensor each device holds."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from ttrt.ir.types import MeshShape, Shape
from ttrt.tensor.shards import Shard

_MOST_AXES = 3  # That are searched. The ways to spread a tensor grow by their factorial.


class Placement(NamedTuple):
    """`blocks[device]` has the block's number along each dimension. Empty means replicated."""

    blocks: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def over(cls, mesh: Sequence[int], axes_by_dim: Sequence[Sequence[int]]) -> "Placement":
        """Each dimension is split along the mesh axes listed for it, the major one first."""

        def block(device: Sequence[int], axes: Sequence[int]) -> int:
            number = 0
            for axis in axes:
                number = number * mesh[axis] + device[axis]
            return number

        devices = itertools.product(*map(range, mesh))
        blocks = tuple(tuple(block(device, axes) for axes in axes_by_dim) for device in devices)
        return cls(blocks if any(map(any, blocks)) else ())

    @classmethod
    def of(cls, sharding: Sequence[int | None], mesh: MeshShape, rank: int) -> "Placement":
        """From the dimension that each mesh axis splits."""
        return cls.over(mesh, [[x for x in (0, 1) if sharding[x] == dim] for dim in range(rank)])

    def axes(self, mesh: tuple[int, ...]) -> list[list[int]] | None:
        """What `over` would need to give this placement, if anything does."""
        return next((x for x in _spreads(len(self.counts), mesh) if self._is(mesh, x)), None)

    def _is(self, mesh: Sequence[int], axes_by_dim: Sequence[Sequence[int]]) -> bool:
        counts = tuple(math.prod(mesh[axis] for axis in axes) for axes in axes_by_dim)
        return counts == self.counts and self == Placement.over(mesh, axes_by_dim)

    @property
    def counts(self) -> Shape:
        return tuple(max(numbers) + 1 for numbers in zip(*self.blocks, strict=True))

    def local_shape(self, whole: Shape) -> Shape:
        counts = self.counts or (1,) * len(whole)
        return tuple(size // count for size, count in zip(whole, counts, strict=True))

    def split(self, whole: Shard) -> list[Shard]:
        """A shard for each device, or one for all."""
        if not self.blocks:
            return [whole]
        local = self.local_shape(tuple(whole.shape))
        parts = {block: whole[_slices(block, local)].contiguous() for block in set(self.blocks)}
        return [parts[block] for block in self.blocks]

    def join(self, shards: Sequence[Shard]) -> Shard:
        """The whole tensor. Of devices that hold the same block, the first is taken."""
        if not self.blocks:
            return shards[0]
        local = tuple(shards[0].shape)
        whole = shards[0].new_empty(
            [n * count for n, count in zip(local, self.counts, strict=True)]
        )
        for device, block in reversed(list(enumerate(self.blocks))):
            whole[_slices(block, local)] = shards[device % len(shards)]
        return whole

    def fits(self, shards: Sequence[Shard]) -> bool:
        """Whether the devices that should hold the same block do."""
        first: dict[object, Shard] = {}
        pairs = zip(self.blocks or [()] * len(shards), shards, strict=False)
        return all(torch.equal(first.setdefault(block, shard), shard) for block, shard in pairs)


def _slices(block: Sequence[int], local: Shape) -> tuple[slice, ...]:
    return tuple(slice(n * size, (n + 1) * size) for n, size in zip(block, local, strict=True))


def _spreads(rank: int, mesh: Sequence[int]) -> Iterator[list[list[int]]]:
    """Each way to give the mesh's axes to dimensions."""
    long = [axis for axis, size in enumerate(mesh) if size > 1][:_MOST_AXES]
    for dims in itertools.product([None, *range(rank)], repeat=len(long)):
        for pairs in itertools.permutations(zip(long, dims, strict=True)):
            yield [[axis for axis, to in pairs if to == dim] for dim in range(rank)]


def placements(whole: Shape, elements: int, mesh: MeshShape) -> Iterator[Placement]:
    """Each way to spread a tensor over the mesh that leaves `elements` on a device."""
    found: set[Placement] = set()
    for axes in _spreads(len(whole), mesh):
        counts = [math.prod(mesh[axis] for axis in each) for each in axes]
        even = not any(size % count for size, count in zip(whole, counts, strict=True))
        if even and math.prod(whole) == elements * math.prod(counts):
            placement = Placement.over(mesh, axes)
            if placement not in found:
                found.add(placement)
                yield placement
