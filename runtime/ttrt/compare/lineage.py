"""Where each value of a run came from, and what a reference holds in its place.

All is filed under the identity of a shard. Shards pass unchanged through calls, caches, traces and
loops, so what is known of them follows them there, and is freed when they are.
"""

import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ttrt.compare.rounding import Rounding, merged, of_input, of_result
from ttrt.compare.verdict import Verdict
from ttrt.executor.hooks import Frame
from ttrt.ir.calls import Linker
from ttrt.ir.program import Op
from ttrt.ir.types import TensorRef
from ttrt.tensor.shards import Shard, Shards, distinct, map_shards


class Origin(NamedTuple):
    op: Op
    parents: tuple[int, ...]
    """The values that it was computed from. The program's inputs are left out."""


@dataclass
class Lineage:
    """The graph of one run. Values are numbered in the order that they were made."""

    values: list[Origin] = field(default_factory=list)
    returned: dict[tuple[int, bool], tuple[int, ...]] = field(default_factory=dict)
    """The values of each output, or input written in place, by `OutputCheck.key`."""
    alike: Collection[Op] = ()
    """Ops that the reference is known to have too, which therefore make no difference."""


class Trail(NamedTuple):
    """What is known of one shard."""

    number: int | None = None
    """In the lineage."""
    rounding: Rounding = Rounding(depth=0)
    shadow: Shard | None = None
    """The reference's values, if they differ."""
    verdict: Verdict | None = None
    """Against the shadow."""


class Returned(NamedTuple):
    """An output, or the last value of an input that is written in place."""

    position: int
    in_place: bool
    value: Shards
    rounding: Rounding


_UNKNOWN = Trail()


class Tracer:
    def __init__(self) -> None:
        self.lineage = Lineage()
        self._trails: dict[int, tuple[Trail, object]] = {}
        self._watched: dict[int, Shards] = {}

    def start(self, frame: Frame, watched_inputs: Collection[int] = ()) -> None:
        """`finish` gives the watched inputs too, as if the program wrote to them."""
        self._watched = {at: frame.pool[frame.program.inputs[at].id] for at in watched_inputs}
        for position, ref in enumerate(frame.program.inputs):
            for shard in distinct(frame.pool[ref.id]):
                self.file(shard, Trail(rounding=of_input(position, ref)))

    def finish(self, frame: Frame) -> list[Returned]:
        """What the outermost program leaves behind."""
        body = Linker(frame.binary.programs).body(frame.program.index)
        written = self._watched | {
            at: frame.pool[body.program.inputs[at].id] for at in body.updated
        }
        values = {(at, False): frame.pool[ref.id] for at, ref in enumerate(body.outputs)}
        values |= {(at, True): written[at] for at in sorted(written)}
        returned = []
        for key, value in values.items():
            self.lineage.returned[key] = self._numbers([value])
            returned.append(Returned(*key, value, self._rounding(value)))
        return returned

    def forget(self) -> None:
        self._trails.clear()
        self._watched.clear()

    def trail(self, shard: Shard) -> Trail:
        return self._trails.get(id(shard), (_UNKNOWN,))[0]

    def file(self, shard: Shard, trail: Trail) -> None:
        key, trails = id(shard), self._trails
        trails[key] = trail, weakref.ref(shard, lambda _: trails.pop(key, None))

    def derive(self, op: Op, target: TensorRef, operands: Sequence[Shards], made: Shards) -> Trail:
        """Add to the lineage the value that `op` made for `target`. The caller files it."""
        number = len(self.lineage.values)
        if op.callees and id(distinct(made)[0]) in self._trails:  # Its callee's ops made it.
            self.lineage.values.append(Origin(op, self._numbers([made])))
            return Trail(number, self._rounding(made))
        self.lineage.values.append(Origin(op, self._numbers(operands)))
        rounding = of_result(op, list(map(self._rounding, operands)), target)
        return Trail(number, rounding)

    def has_shadow(self, values: Sequence[Shards]) -> bool:
        shards = (shard for value in values for shard in distinct(value))
        return any(self.trail(shard).shadow is not None for shard in shards)

    def shadow(self, value: Shards) -> Shards:
        """`value`, as the reference has it."""

        def of_shard(shard: Shard) -> Shard:
            shadow = self.trail(shard).shadow
            return shard if shadow is None else shadow

        return map_shards(of_shard, value)

    def _numbers(self, values: Sequence[Shards]) -> tuple[int, ...]:
        found = (self.trail(shard).number for value in values for shard in distinct(value))
        return tuple(dict.fromkeys(number for number in found if number is not None))

    def _rounding(self, value: Shards) -> Rounding:
        roundings = list({self.trail(shard).rounding: None for shard in distinct(value)})
        return roundings[0] if len(roundings) == 1 else merged(roundings)
