"""The values behind a `Tensor`, and who else can reach their storage."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import torch

from ttrt.errors import Error
from ttrt.ir.types import MeshShape, mesh_text
from ttrt.tensor.block_float import Packed
from ttrt.tensor.shards import Shard, Shards, map_shards, same_bits, spread, storage_address


@dataclass(eq=False)
class Contents:
    source: Shards | Callable[[], Shards] | None
    """The value, a function that makes it on first use, or None once it is deallocated."""
    mesh_shape: MeshShape | None = None
    borrowed: bool = False
    """Whether the caller can write to the storage."""
    shared: bool = False
    """Whether another tensor has the same storage."""

    def value(self) -> Shards:
        if self.source is None:
            raise Error("the tensor has been deallocated; set retain to keep it across a submit")
        if callable(self.source):
            self.source = self.source()
        return self.source

    def shards(self) -> tuple[Shard, ...]:
        """One for each device. Replicas are the same object."""
        return spread(self.value(), math.prod(self.mesh_shape or ()))

    def whole(self) -> Shard:
        first, *others = self.shards()
        if not all(same_bits(first, other) for other in others):
            raise Error("the devices hold different values; use shards() or aggregate(dims)")
        return first

    def over(self, mesh_shape: MeshShape) -> Shards:
        """The value, checked to be one that a mesh of that shape can hold."""
        value = self.value()
        if self.mesh_shape not in (None, (1, 1), mesh_shape):
            theirs, ours = mesh_text(self.mesh_shape or ()), mesh_text(mesh_shape)
            raise Error(f"the tensor is distributed over a {theirs} mesh, and this one is {ours}")
        if isinstance(value, tuple) and len(value) != math.prod(mesh_shape):
            raise Error(f"the tensor has only {len(value)} shards for {mesh_text(mesh_shape)}")
        return value

    def rebind(self, value: Shards) -> None:
        """Take the value that a program wrote in place."""
        self.source, self.borrowed = value, False

    def lend(self) -> None:
        """The caller is about to get the storage and may write to it, so stop sharing it."""
        if isinstance(self.shards()[0], Packed):  # It is widened into new storage anyway.
            return
        if self.shared and not self.borrowed:
            self.source, self.shared = map_shards(_dense_copy, self.value()), False
        self.borrowed = True

    def separate_shards(self) -> list[Shard]:
        """Replicas come as copies, so that writing to one device's shard changes no other's."""
        shards = self.shards()
        uses = Counter(map(id, shards))
        return [_dense_copy(s) if uses[id(s)] > 1 else s.contiguous() for s in shards]

    def note_sharing(self, derived: "Contents") -> None:
        """Record it if `derived`, which was made from these, took their storage without a copy."""
        if storage_address(self.shards()[0]) == storage_address(derived.shards()[0]):
            self.shared = derived.shared = True
            derived.borrowed = self.borrowed


def _dense_copy(shard: Shard) -> Shard:
    return shard.clone(memory_format=torch.contiguous_format)
