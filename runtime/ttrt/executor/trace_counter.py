"""What a card would count of its traces."""

from collections import Counter

from ttrt.ir.program import Op


class TraceCounter:
    """Counts what a card would do: capture once, and again after any newer first capture."""

    def __init__(self, stats: Counter[str]) -> None:
        self._stats = stats
        self._generations: dict[Op, int] = {}

    def count(self, op: Op) -> None:
        if op not in self._generations:
            self._stats.update(("TraceCacheMiss", "CapturedTrace"))
        elif self._generations[op] < self._stats["TraceCacheMiss"]:
            self._stats.update(("TraceStaleRecapture", "CapturedTrace"))
        else:
            self._stats["ExecutedTrace"] += 1
        self._generations[op] = self._stats["TraceCacheMiss"]
