"""The cache behind `load_cached`: a function runs again when its inputs change, and only then."""

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary, WeakValueDictionary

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
    known_by_identity: list[Shard | None]
    """The inputs' shards, kept alive so that their ids are not used again. None for the others."""
    sources: set[int]  # Their storage.

    def is_for(self, inputs: Sequence[Shards | Deferred], borrowed: set[int]) -> bool:
        known = self.known_by_identity
        is_same = len(known) == len(inputs) and all(map(operator.is_, known, inputs))
        return is_same and self.sources.isdisjoint(borrowed)


class ConstEvalCache:
    """Each op keeps its latest entry. Ops that call one function on the same inputs share it."""

    def __init__(self, transport: Transport, stats: Counter[str]) -> None:
        self._transport = transport
        self._stats = stats
        self._entries: WeakValueDictionary[Hashable, _Entry] = WeakValueDictionary()
        self._latest: dict[Op, _Entry] = {}
        self._derived: WeakKeyDictionary[Hashable, tuple[Shard, Shard]] = WeakKeyDictionary()

    @cached_property
    def storage(self) -> frozenset[int]:
        """The addresses of all that it holds."""
        return frozenset().union(*(entry.storage for entry in self._latest.values()))

    @cached_property
    def copied(self) -> frozenset[int]:
        """The addresses of inputs that it would not follow, if they were written to."""
        sources = (storage_address(source) for source, _ in self._derived.values())
        copies = (entry for entry in self._latest.values() if entry.storage != entry.sources)
        return frozenset(sources).union(*(entry.sources for entry in copies))

    def clear(self) -> None:
        self._latest.clear()
        self._entries.clear()
        self._derived.clear()
        self._note_change()

    def load(
        self,
        op: Op,
        function: Hashable,
        inputs: Sequence[Shards | Deferred],
        borrowed: set[int],
        evaluate: Callable[[list[Shards]], list[Shards]],
    ) -> list[Shards]:
        """`borrowed` has the addresses of storage that the caller can write to."""
        latest, needs_no_vote = self._latest.get(op), not inputs or self._transport.ranks == 1
        if latest and needs_no_vote and latest.is_for(inputs, borrowed):  # Nearly every call.
            self._stats["ConstEvalCacheHit"] += 1
            return latest.outputs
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
        if self._latest.get(op) is not entry:
            self._latest[op] = entry
            self._note_change()
        return entry.outputs

    def derive(
        self, key: Hashable, source: Shard, borrowed: set[int], make: Callable[[], Shard]
    ) -> Shard:
        """A weight in a form that is faster to use, made once unless the caller can write to it."""
        if storage_address(source) in borrowed:
            return make()
        if key not in self._derived or self._derived[key][0] is not source:
            self._derived[key] = source, make()
            self._note_change()
        return self._derived[key][1]

    def _note_change(self) -> None:
        for name in "storage", "copied":
            vars(self).pop(name, None)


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
    given = (
        s for value in inputs for s in ([None] if isinstance(value, Deferred) else distinct(value))
    )
    kept = [None if shard is None or is_borrowed(shard) else shard for shard in given]
    return _Entry(outputs, storage, kept, {storage_address(s) for s in kept if s is not None})
