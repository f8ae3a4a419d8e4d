"""The cache behind `load_cached`: a function runs again when its inputs change, and only then."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

import xxhash

from ttrt.device.transport import Transport
from ttrt.ir.program import Op
from ttrt.tensor.deferred import Deferred, loaded
from ttrt.tensor.shards import (
    Shard,
    Shards,
    distinct,
    map_shards,
    once_each,
    raw_bytes,
    storage_address,
)


@dataclass
class _Entry:
    outputs: list[Shards]
    storage: set[int]
    known_by_identity: list[Shard]  # Kept alive, so that their ids are not used again.


class ConstEvalCache:
    """Each op keeps its latest entry. Ops that call one function on the same inputs share it."""

    def __init__(self, transport: Transport, stats: Counter[str]) -> None:
        self._transport = transport
        self._stats = stats
        self._entries: WeakValueDictionary[Hashable, _Entry] = WeakValueDictionary()
        self._latest: dict[Op, _Entry] = {}

    def storage(self) -> set[int]:
        """The addresses of all that it holds."""
        return set().union(*(entry.storage for entry in self._latest.values()))

    def clear(self) -> None:
        self._latest.clear()
        self._entries.clear()

    def load(
        self,
        op: Op,
        function: Hashable,
        inputs: Sequence[Shards | Deferred],
        borrowed: set[int],
        evaluate: Callable[[list[Shards]], list[Shards]],
    ) -> list[Shards]:
        """`borrowed` has the addresses of storage that the caller can write to."""
        if not inputs and op in self._latest:  # The commonest kind: a constant.
            self._stats["ConstEvalCacheHit"] += 1
            return self._latest[op].outputs
        key = function, *(_fingerprint(value, borrowed) for value in inputs)
        entry = self._entries.get(key)
        # The function may hold a collective, so all ranks must decide alike.
        if inputs and not all(self._transport.exchange_objects(entry is not None)):
            entry = None
        self._stats["ConstEvalCacheHit" if entry else "ConstEvalCacheMiss"] += 1
        if entry is None:
            self._latest.pop(op, None)
            entry = self._entries[key] = _entry(
                inputs, evaluate(list(map(loaded, inputs))), borrowed
            )
        self._latest[op] = entry
        return entry.outputs


def _fingerprint(value: Shards | Deferred, borrowed: set[int]) -> Hashable:
    """Shards never change, so identity will do; but the caller may have written to its own."""

    def of_shard(shard: Shard) -> Hashable:
        if storage_address(shard) in borrowed:
            return xxhash.xxh3_128_digest(raw_bytes(shard).numpy().data)
        return id(shard)

    if isinstance(value, Deferred):
        return value.identity
    if not isinstance(value, tuple):
        return of_shard(value)
    return tuple(once_each(of_shard, [(shard,) for shard in value]))


def _entry(
    inputs: Sequence[Shards | Deferred], results: list[Shards], borrowed: set[int]
) -> _Entry:
    def is_borrowed(shard: Shard) -> bool:
        return storage_address(shard) in borrowed

    def owned(shard: Shard) -> Shard:
        return shard.clone() if is_borrowed(shard) else shard

    outputs = [map_shards(owned, value) for value in results]
    storage = {storage_address(shard) for value in outputs for shard in distinct(value)}
    given = (value for value in inputs if not isinstance(value, Deferred))
    kept = [shard for value in given for shard in distinct(value) if not is_borrowed(shard)]
    return _Entry(outputs, storage, kept)
