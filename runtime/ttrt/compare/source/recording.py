"""One run of the binary, as a flat graph with every value.

Shards pass unchanged through calls, caches, traces, loops and changes of layout, so a value is
known by the identity of its shards.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from ttrt.compare.rounding import Rounding, of_input, of_result
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import DType, TensorRef
from ttrt.tensor.shards import Shard, spread


@dataclass(eq=False)
class Visit:
    """One pass through a function of the binary."""

    reads: dict[Op, list["Result"]] = field(default_factory=dict)
    writes: dict[Op, dict[TensorRef, "Result"]] = field(default_factory=dict)


@dataclass(eq=False)
class Result:
    number: int
    shards: tuple[Shard, ...]
    """One for each device."""
    dtype: DType
    inputs: int
    """A bit for each of the program's inputs that it depends on."""
    op: Op | None = None
    """None for an input."""
    index: int = 0
    operands: Sequence["Result"] = ()
    rounding: Rounding = field(default_factory=Rounding)

    @property
    def computes(self) -> bool:
        return self.op is not None and not spec_of(self.op).moves_data


class Recording(Hook):
    sees_cached_ops = True

    def __init__(self) -> None:
        self.inputs: list[Result] = []
        self.results: list[Result] = []
        self.outputs: list[Result] = []
        self._by_identity: dict[tuple[int, ...], Result] = {}
        self.visits: list[Visit] = []
        self._open: list[Visit] = []

    def find(self, shards: Sequence[Shard]) -> Result | None:
        return self._by_identity.get(tuple(map(id, shards)))

    def before_program(self, frame: Frame) -> None:
        self.visits.append(Visit())
        self._open.append(self.visits[-1])
        if len(self._open) > 1:
            return
        for at, ref in enumerate(frame.program.inputs):
            # The caller may pass one tensor for two inputs.
            own = tuple(shard.detach() for shard in _shards(frame, ref))
            frame.pool[ref.id] = own if isinstance(frame.pool[ref.id], tuple) else own[0]
            result = Result(-1, _shards(frame, ref), ref.dtype, 1 << at, rounding=of_input(at, ref))
            self.inputs.append(self._add(result))

    def before_op(self, event: OpEvent) -> None:
        self._open[-1].reads[event.op] = self._known(event.frame, event.op.operands)

    def after_op(self, event: OpEvent) -> None:
        visit = self._open[-1]
        operands = visit.reads[event.op]
        inputs = reduce(or_, (each.inputs for each in operands), 0)
        for index, ref in enumerate(event.written):
            if not self.find(shards := _shards(event.frame, ref)):
                result = Result(
                    len(self.results), shards, ref.dtype, inputs, event.op, index, operands
                )
                result.rounding = of_result(event.op, [x.rounding for x in operands], ref)
                self.results.append(self._add(result))
        written = self._known(event.frame, event.written)
        visit.writes[event.op] = dict(zip(event.written, written, strict=True))

    def after_program(self, frame: Frame) -> None:
        self._open.pop()
        if not self._open:
            self.outputs = self._known(frame, frame.program.outputs)

    def _add(self, result: Result) -> Result:
        self._by_identity[tuple(map(id, result.shards))] = result
        return result

    def _known(self, frame: Frame, refs: Sequence[TensorRef]) -> list[Result]:
        return [self._by_identity[tuple(map(id, _shards(frame, ref)))] for ref in refs]


def _shards(frame: Frame, ref: TensorRef) -> tuple[Shard, ...]:
    return spread(frame.pool[ref.id], frame.grid.size)
