"""The hook that turns a run into a graph of values, for a reference to examine as they come."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count

from ttrt.arithmetic.base import TORCH, Arithmetic
from ttrt.compare.controls import returned_refs
from ttrt.compare.graph import Key, RunStep, RunValue, held
from ttrt.compare.jitter import Rounding, rounding_of
from ttrt.compare.noise import narrowest
from ttrt.device.grid import Grid
from ttrt.device.transport import Transport
from ttrt.errors import located
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.ir.calls import Linker
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TensorRef
from ttrt.ops.binding import Compute, bind, unchanged
from ttrt.tensor.casts import CARRIERS
from ttrt.tensor.shards import Shards, joined, spread

_Entry = tuple[Shards, RunValue]
"""What the pool holds, which is only this rank's part, and its value."""


def results_of(event: OpEvent) -> tuple[TensorRef, ...]:
    """All that an op writes, but for the id of a trace, which is no value."""
    return () if event.op.name == "begin_trace_capture" else event.written


class Watcher(Hook):
    """Subclasses define `examine`. Under torchrun, each rank sees and judges all the devices."""

    def __init__(self, arithmetic: Arithmetic = TORCH) -> None:
        self.arithmetic = arithmetic
        self.inputs: list[RunValue] = []
        self.returned: dict[Key, RunValue] = {}
        """Once the run is over."""
        self._numbers = count()
        self._frames: list[dict[int, _Entry]] = []
        self._operands: list[list[_Entry]] = []  # Of each op that is under way.
        self._left: dict[int, list[_Entry]] = {}  # By the last call of each program.
        self._calls: list[Op] = []

    def start(self, frame: Frame) -> None:
        """Called with the outermost program, once there are `inputs`."""

    def examine(self, event: OpEvent, results: Sequence[RunValue]) -> None:
        raise NotImplementedError

    def release(self, value: RunValue) -> None:
        """Called when the program frees a value."""

    @property
    def is_in_cached_call(self) -> bool:
        return any(op.name == "load_cached" for op in self._calls)

    @cached_property
    def grid(self) -> Grid:
        """All the devices, in this process."""
        return Grid(self._shape, Transport())

    def compute_of(self, op: Op, results: Sequence[Shards]) -> Compute:
        if spec_of(op).steers:  # Host code, which runs only once.
            return lambda *_: results
        return lambda *operands: bind(op, self.grid, self.arithmetic)(*operands)

    def before_program(self, frame: Frame) -> None:
        refs = frame.program.inputs
        if self._frames:
            values = [self._crossing(frame, ref, self._calls[-1]) for ref in refs]
        else:
            self._shape = frame.grid.shape
            values = self.inputs = [_value(frame, ref, 1 << at) for at, ref in enumerate(refs)]
            self.start(frame)
        self._frames.append(
            {x.id: (frame.pool[x.id], y) for x, y in zip(refs, values, strict=True)}
        )

    def after_program(self, frame: Frame) -> None:
        if len(self._frames) == 1:
            refs = returned_refs(Linker(frame.binary.programs).body(frame.program.index))
            self.returned = {key: self._read(frame, ref)[1] for key, ref in refs.items()}
            self._left.clear()
        else:
            live = (
                x for x in (*frame.program.outputs, *frame.program.inputs) if x.id in frame.pool
            )
            self._left[frame.program.index] = [self._read(frame, ref) for ref in live]
        self._frames.pop()

    def before_op(self, event: OpEvent) -> None:
        self._operands.append([self._read(event.frame, ref) for ref in event.op.operands])
        if event.op.callees:
            self._calls.append(event.op)

    def after_op(self, event: OpEvent) -> None:
        op, frame, entries = event.op, event.frame, self._frames[-1]
        refs, spec = results_of(event), spec_of(op)
        if op.callees:  # A call only passes on what its callee made.
            made = [self._crossing(frame, ref, op, at) for at, ref in enumerate(refs)]
            steps = [
                RunStep(op, next(self._numbers), [x], unchanged, Rounding(), False) for x in made
            ]
            results = [_value(frame, x, y.inputs, y) for x, y in zip(refs, steps, strict=True)]
            self._calls.pop()
        elif refs:
            operands = [value for _, value in self._operands[-1]]
            computes, number = not spec.moves_data, next(self._numbers)
            step = RunStep(
                op, number, operands, unchanged, rounding_of(op), computes, spec.discrete
            )
            results = [_value(frame, ref, step.inputs, step, at) for at, ref in enumerate(refs)]
            step.compute = self.compute_of(op, [held(x) for x in results] if spec.steers else ())
        self._operands.pop()
        if refs:
            entries.update(
                {x.id: (frame.pool[x.id], y) for x, y in zip(refs, results, strict=True)}
            )
            if spec.writes:  # A buffer that is written under one name changes under its others.
                local = frame.pool[refs[0].id]
                entries |= {id: (local, results[0]) for id, x in frame.pool.items() if x is local}
            with located(op):
                self.examine(event, results)
        elif spec.frees and (freed := op[spec.frees].id) not in frame.pool:
            self.release(entries.pop(freed)[1])

    def _read(self, frame: Frame, ref: TensorRef) -> _Entry:
        """A hook may have put other data in a tensor's place."""
        entries, local = self._frames[-1], frame.pool[ref.id]
        if ref.id not in entries or entries[ref.id][0] is not local:
            entries[ref.id] = local, _value(frame, ref, 0)
        return entries[ref.id]

    def _crossing(self, frame: Frame, ref: TensorRef, call: Op, at: int = 0) -> RunValue:
        """Shards pass unchanged through calls, traces and loops, so they tell which value it is."""
        local, left = frame.pool[ref.id], [x for c in call.callees for x in self._left.get(c, ())]
        cached = call.name == "load_cached"
        is_entering = frame.program.index in call.callees
        known = (
            self._operands[-1] + ([] if cached else left)
            if is_entering
            else left + self._operands[-1]
        )
        if value := _among(known, local):
            return value
        # The cache copies a result that lies in the caller's storage.
        return left[at][1] if cached and left and not is_entering else _value(frame, ref, 0)


def _among(entries: Sequence[_Entry], local: Shards) -> RunValue | None:
    wanted = list(map(id, spread(local, 1)))
    return next((value for x, value in entries if list(map(id, spread(x, 1))) == wanted), None)


def _value(
    frame: Frame, ref: TensorRef, inputs: int, step: RunStep | None = None, index: int = 0
) -> RunValue:
    shards = frame.pool[ref.id]
    if frame.grid.transport.ranks > 1:
        shards = joined(frame.grid.everywhere(shards))
    dtype, precision = CARRIERS[ref.dtype], narrowest(ref.dtype)
    return RunValue(ref.shape, dtype, precision, inputs, step, index, shards)
