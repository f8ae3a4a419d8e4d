"""How ops reach other programs: calls, caches, traces, loops and branches.

The planner and every analysis take this from here, so they cannot disagree on it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from ttrt.errors import Error, located
from ttrt.ir.program import Op, Program
from ttrt.ir.specs import spec_of
from ttrt.ir.traces import require_plain_replay, schedule
from ttrt.ir.types import TensorRef
from ttrt.ir.verify import require_same_types

_T = TypeVar("_T")
_LINKING_OPS = ("call", "load_cached", "while_loop", "case", "capture_or_execute_trace")


@dataclass(eq=False)
class Body:
    """A program as a pure function: from its inputs to its outputs and its `updated` inputs."""

    program: Program
    ops: Sequence[Op]
    """In the order that they take effect."""
    outputs: Sequence[TensorRef]
    links: dict[Op, "Link"]
    """Of the ops that reach other programs."""

    def writes(self, op: Op) -> tuple[TensorRef, ...]:
        """The operands that `op` updates in place, by itself or in what it calls."""
        if link := self.links.get(op):
            return tuple(op.operands[position] for position in link.updated)
        return spec_of(op).written(op)

    @cached_property
    def mirrors(self) -> dict[Op, tuple[TensorRef, ...]]:
        """For an op that writes to a buffer and returns it, the buffer's other names that are
        still to be read. Those get the new value too."""
        reading = [(at, op) for at, op in enumerate(self.ops) if not spec_of(op).frees]
        names: dict[TensorRef, list[TensorRef]] = {}
        writers: list[tuple[int, Op, list[TensorRef]]] = []
        for at, op in reading:
            spec = spec_of(op)
            if spec.writes and op.results and spec.returns_operand and spec.returns_operand(op):
                written = op.operands[-1]
                shared = names[op.results[0]] = names.setdefault(written, [written])
                writers.append((at, op, [ref for ref in shared if ref != written]))
                shared.append(op.results[0])
        last_read = {ref: at for at, op in reading for ref in op.operands} if writers else {}
        last_read |= dict.fromkeys(self.returned, len(self.ops))
        return {
            op: tuple(ref for ref in others if last_read.get(ref, 0) > at)
            for at, op, others in writers
        }

    @cached_property
    def updated(self) -> list[int]:
        """The positions of the inputs that it writes in place."""
        positions = {ref.id: position for position, ref in enumerate(self.program.inputs)}
        written = (ref.id for op in self.ops for ref in self.writes(op))
        return [positions[id] for id in dict.fromkeys(written) if id in positions]

    @cached_property
    def returned(self) -> list[TensorRef]:
        return [*self.outputs, *(self.program.inputs[position] for position in self.updated)]

    @cached_property
    def freed(self) -> list[int]:
        """The positions of the inputs that it deallocates."""
        ids = {op[field].id for op in self.ops if (field := spec_of(op).frees)}
        return [position for position, ref in enumerate(self.program.inputs) if ref.id in ids]

    @cached_property
    def cached_only(self) -> frozenset[int]:
        """The positions of the inputs that nothing but cached calls read."""
        readers = (op for op in self.ops if not isinstance(self.links.get(op), CachedCall))
        read = {ref.id for op in readers if not spec_of(op).frees for ref in op.operands}
        read |= self.returned_ids
        return frozenset(at for at, ref in enumerate(self.program.inputs) if ref.id not in read)

    @cached_property
    def returned_ids(self) -> frozenset[int]:
        return frozenset(ref.id for ref in self.returned)

    @cached_property
    def length(self) -> int:
        """How many ops a run takes, with each loop counted once."""
        return 1 + len(self.ops) + sum(callee.length for callee in self._callees())

    @cached_property
    def largest_tensor(self) -> int:
        """In elements, on one device."""
        results = (ref for op in self.ops for ref in op.results)
        sizes = [ref.type.volume for ref in (*self.program.inputs, *results)]
        return max(sizes + [callee.largest_tensor for callee in self._callees()], default=0)

    def _callees(self) -> list["Body"]:
        return [callee for op in self.ops if op in self.links for callee in self.links[op].callees]


@dataclass(eq=False)
class Link:
    callees: Sequence[Body]
    updated: Sequence[int] = ()
    """The positions of the operands that are written in place."""


class Call(Link):
    def __init__(self, callee: Body) -> None:
        super().__init__([callee], callee.updated)


class CachedCall(Link):
    """Runs only when its operands have changed."""

    def __init__(self, callee: Body) -> None:
        if callee.updated:
            raise Error(f"{callee.program} writes to its inputs, so it cannot be cached")
        super().__init__([callee])


class Loop(Link):
    """Each pass takes all the operands, and its outputs replace those at the positions `state`."""

    def __init__(self, op: Op, body: Body, condition: Body | None = None) -> None:
        super().__init__([body, condition] if condition else [body])
        self.body, self.condition = body, condition
        self.state: list[int] = op.fields["output_indices"] or []
        if any(index >= min(op["state_count"], len(op.operands)) for index in self.state):
            raise Error(f"its output_indices, {self.state}, are not all within its state")
        for callee in self.callees:
            _require_inputs(op.operands, callee)
        require_same_types(op.results, body.outputs, f"outputs of {body.program}")
        require_same_types(
            op.results, [op.operands[at] for at in self.state], "values of its state"
        )


class Branch(Link):
    """The first operand chooses a callee, which takes the others."""

    def __init__(self, op: Op, branches: Sequence[Body]) -> None:
        if not branches or not op.fields["index"]:
            raise Error("it needs an index and at least one branch")
        super().__init__(branches)
        for branch in branches:
            _require_inputs(op.operands[1:], branch)
            require_same_types(op.results, branch.outputs, f"outputs of {branch.program}")


class Trace(Link):
    """A call through fixed buffers, its slots: one for each operand, then one for each result.

    `slots` takes the operands that are their own slots, and returns all the slots. `capture` takes
    the other operands and the slots, and writes to them. Older compilers have no `slots`: `capture`
    takes the operands, and what it returns ends with the results.
    """

    def __init__(self, op: Op, capture: Body, slots: Body | None) -> None:
        self._capture, self._slots, self._results = capture, slots, len(op.results)
        resident = [at for at, ref in enumerate(op.operands) if ref.type.on_device]
        # Plugin 0.1.3 also copies device tensors that change, and puts them after those that stay.
        self._resident = resident[: len(slots.program.inputs)] if slots else resident
        self._copied = sorted(set(range(len(op.operands))) - set(self._resident))
        self._first_slot = len(self._copied) if slots else 0
        self._require_matching_types(op)
        written = {position - self._first_slot for position in capture.updated}
        updated = [at for at in self._resident if at in written]
        super().__init__([slots, capture] if slots else [capture], updated)

    def follow(self, operands: Sequence[_T], run: Callable[[Body, list[_T]], list[_T]]) -> list[_T]:
        """The results and then the updated operands, given what each body returns."""
        arguments = list(operands)
        if self._slots:
            slots = run(self._slots, [operands[at] for at in self._resident])
            arguments = [operands[at] for at in self._copied] + slots[: len(self._slots.outputs)]
        returned, count = run(self._capture, arguments), len(self._capture.outputs)
        for position, value in zip(self._capture.updated, returned[count:], strict=True):
            arguments[position] = value
        slots = arguments[self._first_slot :]
        results = _last(slots if self._slots else returned[:count], self._results)
        return results + [slots[at] for at in self.updated]

    def _require_matching_types(self, op: Op) -> None:
        if self._slots is None:
            _require_inputs(op.operands, self._capture)
            results = _last(self._capture.outputs, self._results)
            require_same_types(results, op.results, "results of the op")
            return
        _require_inputs([op.operands[at] for at in self._resident], self._slots)
        require_same_types(op.operands + op.results, self._slots.outputs, "trace slots")
        copied = [op.operands[at] for at in self._copied]
        _require_inputs([*copied, *self._slots.outputs], self._capture)


class Linker:
    """Makes the body of each program of one binary, once."""

    def __init__(self, programs: Sequence[Program]) -> None:
        self._programs = programs
        self._bodies: dict[int, Body] = {}

    def body(self, index: int) -> Body:
        if index not in self._bodies:
            program = self._programs[index]
            ops, outputs = schedule(program)
            links = {op: self._link(op) for op in ops if op.name in _LINKING_OPS}
            self._bodies[index] = Body(program, ops, outputs, links)
        return self._bodies[index]

    def _link(self, op: Op) -> Link:
        with located(op):
            match op.name:
                case "call":
                    return Call(self.body(op["program_id"]))
                case "load_cached":
                    return CachedCall(self.body(op["program_idx"]))
                case "while_loop":
                    return Loop(op, *map(self.body, op.callees))
                case "case":
                    return Branch(op, [self.body(index) for index in op.callees])
            require_plain_replay(self._programs[op["execute_program_id"]])
            slots = op.fields.get("allocate_slots_program_id")
            capture = self.body(op["capture_program_id"])
            return Trace(op, capture, None if slots is None else self.body(slots))


def _require_inputs(given: Sequence[TensorRef], callee: Body) -> None:
    require_same_types(given, callee.program.inputs, f"inputs of {callee.program}")


def _last(items: Sequence[_T], count: int) -> list[_T]:
    return list(items[max(len(items) - count, 0) :])
