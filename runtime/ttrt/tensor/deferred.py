"""Values that are read or generated only when they are needed."""

from collections.abc import Callable, Hashable

from ttrt.tensor.shards import Shard, Shards


class Deferred:
    """`make` gives equal values each time, in storage that nothing else holds."""

    def __init__(
        self, make: Callable[[], Shards], identity: Hashable = None, spared_bytes: int = 0
    ) -> None:
        self._make = make
        self._kept: Shards | None = None
        self.identity = identity or object()
        """Equal for those that give equal values."""
        self.spared_bytes = spared_bytes
        """How much less of the host's memory it takes than its type would suggest."""

    @property
    def is_kept(self) -> bool:
        return self._kept is not None

    def load(self) -> Shards:
        return self._make() if self._kept is None else self._kept

    def keep(self) -> Shards:
        """Load it, and hold on to it from now on."""
        self._kept = self.load()
        return self._kept


Source = Shards | Deferred | tuple[Shard | Deferred, ...]
"""A value across devices, of which all or each device's part may be deferred."""


def loaded(source: Source) -> Shards:
    if isinstance(source, tuple):
        return tuple(map(loaded_shard, source))
    return source.load() if isinstance(source, Deferred) else source


def loaded_shard(source: Shard | Deferred) -> Shard:
    shard = source.load() if isinstance(source, Deferred) else source
    assert isinstance(shard, Shard)
    return shard
