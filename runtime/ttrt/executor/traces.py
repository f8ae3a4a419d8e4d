"""Trace capture and replay.

On a card, a trace saves the cost of dispatch by replaying commands on fixed buffers. A plan has
that saving already, so a trace needs no state here: the recorded ops simply run where they are
executed, on that submit's inputs.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import torch

from ttrt.errors import Error, UnsupportedError
from ttrt.executor.plan import Plan, Submission
from ttrt.ir.program import Op, Program
from ttrt.ir.types import TensorRef
from ttrt.ir.verify import require_same_types, verify_order
from ttrt.tensor.shards import Shards

_T = TypeVar("_T")
_TRACE_OPS = ("begin_trace_capture", "end_trace_capture", "execute_trace")


def new_trace_id() -> tuple[Shards]:
    return (torch.zeros((), dtype=torch.uint32),)


def schedule(program: Program) -> Sequence[Op]:
    """The ops in the order that they take effect: recorded ones at each `execute_trace`."""
    if not any(op.name in _TRACE_OPS for op in program.ops):
        return program.ops
    recordings: dict[int, list[Op]] = {}
    ops: list[Op] = []
    window: list[Op] | None = None
    for op in program.ops:
        if op.name == "begin_trace_capture" and window is None and op.results:
            window = recordings[op.results[0].id] = []
            ops.append(op)
        elif op.name == "end_trace_capture" and window is not None:
            window = None
            ops.append(op)
        elif op.name == "execute_trace" and window is None:
            if op["trace_id"].id not in recordings:
                raise Error(f"{op}: its trace runs only through capture_or_execute_trace")
            ops += [*recordings[op["trace_id"].id], op]
        elif op.name in _TRACE_OPS:
            raise Error(f"{op}: trace captures must begin, then end, and cannot nest")
        else:
            (ops if window is None else window).append(op)
    if window is not None:
        raise Error(f"{program}: a trace capture never ends")
    ops = _without_warm_up(ops, recordings, program.outputs)
    verify_order(program, ops)
    return ops


def _without_warm_up(
    ops: list[Op], recordings: dict[int, list[Op]], outputs: Sequence[TensorRef]
) -> list[Op]:
    """Drop the call that only fills a card's kernel cache. It would apply in-place ops twice."""
    recorded = {op for window in recordings.values() for op in window}
    calls = {
        (op["program_id"], op.operands): op for op in ops if op in recorded and op.name == "call"
    }
    read = {ref for op in ops if op.name != "deallocate" for ref in op.operands}
    kept, stand_ins = [], []
    dropped: set[TensorRef] = set()
    for op in ops:
        twin = calls.get((op["program_id"], op.operands)) if op.name == "call" else None
        if twin and op not in recorded and read.isdisjoint(op.results):
            dropped.update(op.results)
            # The earliest compilers return its results, which the recorded call has too.
            stand_ins += [
                replace(
                    op, name="annotate", fields={"operand": new}, operands=(new,), results=(old,)
                )
                for old, new in zip(op.results, twin.results, strict=True)
                if old in outputs
            ]
        elif op.name != "deallocate" or op["input"] not in dropped:
            kept.append(op)
    return kept + stand_ins


def require_plain_replay(program: Program) -> None:
    names = [op.name for op in program.ops if op.name not in ("get_device", "deallocate")]
    if names != ["execute_trace"]:
        raise UnsupportedError(f"{program} does more than execute its trace once")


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


def split_operands(op: Op, slots: Program | None) -> tuple[list[int], list[int]]:
    """The positions of a trace's operands that are their own slots, and of those copied to one.

    Plugin 0.1.3 also copies device tensors that change, and puts them after those that stay.
    """
    resident = [at for at, ref in enumerate(op.operands) if ref.type.on_device]
    resident = resident[: len(slots.inputs)] if slots else resident
    return resident, sorted(set(range(len(op.operands))) - set(resident))


def first_slot(op: Op, programs: Sequence[Program]) -> int | None:
    """Where the slots begin among the inputs of a trace's capture program, if it takes any."""
    allocation = op.fields.get("allocate_slots_program_id")
    return None if allocation is None else len(split_operands(op, programs[allocation])[1])


class Replay:
    """A `capture_or_execute_trace` op.

    `slots` takes the resident inputs, and returns a slot for each input and each output. `capture`
    takes the other inputs and all those slots, and writes to them. Older compilers have no `slots`:
    `capture` takes the inputs, and what it returns ends with the output slots.
    """

    def __init__(self, op: Op, slots: Plan | None, capture: Plan, counter: TraceCounter) -> None:
        self._op, self._slots, self._capture, self._counter = op, slots, capture, counter
        self._resident, self._staged = split_operands(op, slots.program if slots else None)
        arguments: Sequence[TensorRef] = op.operands
        self.result_types: Sequence[TensorRef] = last(capture.program.outputs, len(op.results))
        if slots:
            resident = [op.operands[at] for at in self._resident]
            require_same_types(resident, slots.program.inputs, f"inputs of {slots.program}")
            require_same_types(op.operands + op.results, slots.program.outputs, "trace slots")
            arguments = (*(op.operands[at] for at in self._staged), *slots.program.outputs)
            self.result_types = op.results
        require_same_types(arguments, capture.program.inputs, f"inputs of {capture.program}")
        self._first_slot = len(self._staged) if slots else 0
        written = {position - self._first_slot for position in capture.updated}
        self._updated = [at for at in self._resident if at in written]
        self.writes = tuple(op.operands[at] for at in self._updated)

    def run(self, inputs: Sequence[Shards], submission: Submission) -> list[Shards]:
        self._counter.count(self._op)
        arguments = list(inputs)
        if self._slots:
            slots = self._slots.run([inputs[at] for at in self._resident], submission)
            arguments = [inputs[at] for at in self._staged] + slots
        returned = self._capture.run(arguments, submission)
        updates = returned[len(self._capture.program.outputs) :]
        for position, value in zip(self._capture.updated, updates, strict=True):
            arguments[position] = value
        slots = arguments[self._first_slot :]
        ends_with_results = slots if self._slots else returned[: len(self._capture.program.outputs)]
        results = last(ends_with_results, len(self._op.results))
        return results + [slots[at] for at in self._updated]


def last(items: Sequence[_T], count: int) -> list[_T]:
    return list(items[max(len(items) - count, 0) :])
