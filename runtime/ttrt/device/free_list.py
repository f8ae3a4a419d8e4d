"""The gaps in a range of offsets that starts at 0 and has no end."""

import bisect
from collections.abc import Iterable


class FreeList:
    """Gaps are indexed by size, since a program may leave very many, but only of a few sizes."""

    def __init__(self, gaps: Iterable[tuple[int, int]] = (), extent: int = 0) -> None:
        self.extent = extent
        """Where the last block ends. All from here on is free."""
        self.sizes: dict[int, int] = {}  # By start.
        self._starts_by_end: dict[int, int] = {}
        self._starts_by_size: dict[int, list[int]] = {}
        for start, size in gaps:
            self._add(start, size)

    @property
    def largest(self) -> int:
        """Of the gaps before the last block."""
        return max(self._starts_by_size, default=0)

    def take(self, size: int) -> int:
        """The lowest offset that has room."""
        fitting = [starts[0] for room, starts in self._starts_by_size.items() if room >= size]
        if not fitting:
            self.extent += size
            return self.extent - size
        start = min(fitting)
        self._add(start + size, self._remove(start) - size)
        return start

    def give_back(self, start: int, size: int) -> None:
        if start + size in self.sizes:
            size += self._remove(start + size)
        if start in self._starts_by_end:
            start = self._starts_by_end[start]
            size += self._remove(start)
        if start + size == self.extent:
            self.extent = start
        else:
            self._add(start, size)

    def _add(self, start: int, size: int) -> None:
        if size:
            self.sizes[start] = size
            self._starts_by_end[start + size] = start
            bisect.insort(self._starts_by_size.setdefault(size, []), start)

    def _remove(self, start: int) -> int:
        size = self.sizes.pop(start)
        starts = self._starts_by_size[size]
        del self._starts_by_end[start + size], starts[bisect.bisect_left(starts, start)]
        if not starts:
            del self._starts_by_size[size]
        return size
