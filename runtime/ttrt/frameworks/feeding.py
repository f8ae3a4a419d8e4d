"""A model's weights on the mesh, and whether they are still the model's.

A weight shares the framework's storage, so that it is in memory once and a write to it shows by
itself. It does not show in a copy: a shard, a block float, a transposed or folded weight. torch's
count of versions misses writes through `.data`, numpy or a kernel, so such weights are hashed.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import xxhash

from ttrt.errors import located
from ttrt.executor.inputs import Input
from ttrt.executor.mesh import Mesh
from ttrt.frameworks.settings import Role
from ttrt.ir.program import Binary
from ttrt.stablehlo.placement import Placement
from ttrt.tensor.boundary import coerce
from ttrt.tensor.shards import joined, map_shards, raw_bytes, span_of, spread, storage_address
from ttrt.tensor.tensor import Tensor
from ttrt.tensor.threads import share_out

if TYPE_CHECKING:
    from ttrt.frameworks.lowering import Traced


@dataclass
class _Placed:
    array: Any
    """Kept, so that neither its id nor its address is used again."""
    place: object
    tensor: Tensor
    address: int | None
    """Of the storage that the mesh shares with a torch tensor; 0 if it has a copy."""
    digest: bytes | None = None
    """Taken once there is a copy."""

    @cached_property
    def memory(self) -> memoryview:
        """From its first element to its last. Later writes show in it."""
        span = self.array.as_strided((span_of(self.array),), (1,))
        return raw_bytes(span).numpy().data


class Feeder:
    def __init__(
        self, traced: "Traced", binary: Binary, placements: Sequence[Placement], mesh: Mesh
    ) -> None:
        self._traced, self._binary, self._placements, self._mesh = traced, binary, placements, mesh
        self._placed: dict[int, _Placed] = {}

    @cached_property
    def _weights(self) -> set[int]:
        """Found at the first run, since a model that is only checked needs no plan."""
        updated = self._mesh.engine.plan(self._binary, 0).body.updated
        leaves = enumerate(self._traced.arguments)
        return {at for at, leaf in leaves if leaf.role is Role.WEIGHT}.difference(updated)

    def on_host(self, position: int, array: Any) -> Input:
        shards = self._traced.shards(array, self._placements[position])
        return shards if len(shards) > 1 else shards[0]

    @contextmanager
    def admitted(self, arrays: Sequence[Any]) -> Iterator[list[Input]]:
        """The inputs for runs within the block. A weight stays on the mesh until it changes."""
        placed = self._placed
        for at in [at for at, each in placed.items() if each.place != _place(arrays[at])]:
            del placed[at]
        hashed = [at for at, each in placed.items() if each.digest]
        for at, digest in zip(hashed, _digests([placed[at] for at in hashed]), strict=True):
            if digest != placed[at].digest:
                del placed[at]
        for at in sorted(self._weights - placed.keys()):
            if not isinstance(arrays[at], np.ndarray | np.generic | int | float):
                placed[at] = self._place(at, arrays[at])
        try:
            yield [
                placed[at].tensor if at in placed else self.on_host(at, x)
                for at, x in enumerate(arrays)
            ]
        finally:
            copied = self._mesh.engine.copied_storage(self._binary)
            new = [
                x
                for x in placed.values()
                if not x.digest and (x.address == 0 or x.address in copied)
            ]
            for each, digest in zip(new, _digests(new), strict=True):
                each.digest = digest

    def _place(self, position: int, array: Any) -> _Placed:
        ref, mesh = self._binary.programs[0].inputs[position], self._mesh
        with located(f"{self._binary.name}: {self._traced.arguments[position].name}"):
            shards = self._traced.shards(array, self._placements[position])
            value = map_shards(lambda shard: coerce(shard, ref.dtype), joined(shards))
            tensor = Tensor(ref.type, value, mesh.shape, mesh if ref.type.on_device else None)
        if not isinstance(array, torch.Tensor):  # Nothing writes to JAX's arrays.
            return _Placed(array, _place(array), tensor, None)
        shares = {*map(storage_address, spread(value, 1))} == {storage_address(array)}
        return _Placed(array.detach(), _place(array), tensor, storage_address(array) * shares)


def _place(array: Any) -> object:
    return (array.data_ptr(), array.stride()) if isinstance(array, torch.Tensor) else id(array)


def _digests(weights: Sequence[_Placed]) -> list[bytes]:
    found, parts = [b""] * len(weights), [each.memory for each in weights]
    largest_first = iter(sorted(range(len(parts)), key=lambda at: -len(parts[at])))

    def work(_: range) -> None:
        for at in largest_first:
            found[at] = xxhash.xxh3_128_digest(parts[at])

    share_out(work, range(len(parts)))
    return found
