"""Device memory along a program. Shapes are static, so it is known before anything runs."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from ttrt.card.ops.convolution import frees_input
from ttrt.device.memory import Allocation, Allocator
from ttrt.errors import Error
from ttrt.gc_pause import gc_paused
from ttrt.ir.calls import Body, CachedCall, Trace
from ttrt.ir.host_storage import host_bytes
from ttrt.ir.program import Op
from ttrt.ir.specs import Axes, keeps_values, spec_of
from ttrt.ir.types import BufferType, MeshShape, TensorRef, TensorType
from ttrt.ir.walk import Walk

Watcher = Callable[[Op, Allocator], None]


@dataclass
class Footprint:
    """Sizes are bytes in one bank."""

    peak: Counter[BufferType] = field(default_factory=Counter)
    extent: Counter[BufferType] = field(default_factory=Counter)
    """How far into each region the program reaches, gaps included."""
    leaks: list[Allocation] = field(default_factory=list)
    """What is neither freed, returned nor cached when the program ends."""
    host_peak: int = 0
    """The most bytes that the host holds at once for the tensors of all devices."""


@dataclass(eq=False)
class _Values:
    """What the host stores for a buffer, and for each copy of it that keeps the dtype."""

    size: int
    holders: int = 0


@dataclass(eq=False)
class Buffer:
    """Storage that tensors share. It goes when the last of them does."""

    block: Allocation | None
    values: _Values
    varies: Axes = frozenset()  # Equal shards are stored once on the host.
    users: int = 0
    kept: bool = False
    is_loaded: bool = False


@gc_paused()
def simulate(
    body: Body,
    allocator: Allocator,
    resident: Sequence[bool],
    watcher: Watcher | None = None,
    *,
    late: Collection[int] = (),
) -> Footprint:
    """Allocate and free as a card would. `resident` marks inputs that `allocator` already has.

    The host loads the inputs at the positions `late` when they are used. It drops each after a
    cached call has used it, or after its last use.
    """
    return Simulation(body.program.mesh_shape, allocator, watcher).run(body, resident, late)


class Simulation(Walk[Buffer]):
    """Each buffer that a step or a body returns comes with one use, which the receiver holds."""

    def __init__(
        self,
        mesh_shape: MeshShape,
        allocator: Allocator,
        watcher: Watcher | None = None,
        *,
        keeps_inputs: bool = False,
    ) -> None:
        self._keeps_inputs = keeps_inputs
        self._mesh_shape, self.allocator, self._watcher = mesh_shape, allocator, watcher
        self._footprint = Footprint()
        self._host_bytes = 0
        self._frames: list[dict[int, Buffer]] = []  # What each open call holds, by tensor id.
        self._cached: dict[tuple[object, ...], list[Buffer]] = {}
        self._late_uses: dict[Op, list[tuple[Buffer, bool]]] = {}  # With whether it then goes.

    def run(self, body: Body, resident: Sequence[bool], late: Collection[int] = ()) -> Footprint:
        inputs = []
        for index, (ref, placed) in enumerate(zip(body.program.inputs, resident, strict=True)):
            try:
                block = None if placed else self.place(ref.type, f"input {index}")
            except Error as error:
                error.within(f"{body.program}, input {index}")
                raise
            buffer = Buffer(block, _Values(0 if placed else host_bytes(ref.type)))
            inputs.append(buffer if index in late else self._load(buffer))
        self._find_late_uses(body, {body.program.inputs[at].id: inputs[at] for at in late})
        self.body(body, _kept(inputs) if self._keeps_inputs else inputs)
        return self._footprint

    def place(self, type: TensorType, owner: object) -> Allocation | None:
        if not type.on_device:
            return None
        footprint, block = self._footprint, self.allocator.allocate(type, owner)
        buffer = block.buffer
        footprint.extent[buffer] = max(footprint.extent[buffer], block.offset + block.size)
        footprint.peak[buffer] = max(footprint.peak[buffer], self.allocator.allocated[buffer])
        return block

    def free(self, block: Allocation | None) -> None:
        if block:
            self.allocator.free(block)

    def consume(self, buffer: Buffer) -> None:
        """ttnn frees it by force, whoever still holds it."""
        self.free(buffer.block)
        buffer.block = None

    def _find_late_uses(self, body: Body, late: dict[int, Buffer]) -> None:
        used_later = set(body.returned_ids)
        for op in reversed(body.ops) if late else ():
            ids = set() if spec_of(op).frees else late.keys() & (ref.id for ref in op.operands)
            is_cached = isinstance(body.links.get(op), CachedCall)
            self._late_uses[op] = [(late[id], is_cached or id not in used_later) for id in ids]
            used_later |= ids

    def _new(self, type: TensorType, op: Op, varies: Axes, values: _Values | None = None) -> Buffer:
        copies = math.prod(size for axis, size in enumerate(self._mesh_shape) if axis in varies)
        values = values or _Values(host_bytes(type) * copies)
        return self._load(Buffer(self.place(type, op), values, varies))

    def _load(self, buffer: Buffer) -> Buffer:
        if not buffer.is_loaded:
            self._host_bytes += 0 if buffer.values.holders else buffer.values.size
            self._footprint.host_peak = max(self._footprint.host_peak, self._host_bytes)
            buffer.values.holders += 1
            buffer.is_loaded = True
        return buffer

    def _unload(self, buffer: Buffer) -> None:
        if buffer.is_loaded:
            buffer.is_loaded = False
            buffer.values.holders -= 1
            self._host_bytes -= 0 if buffer.values.holders else buffer.values.size

    def _release(self, buffer: Buffer) -> None:
        buffer.users -= 1
        if not buffer.users and not buffer.kept:
            self._unload(buffer)
            self.free(buffer.block)

    def body(self, body: Body, inputs: Sequence[Buffer]) -> list[Buffer]:
        held = {ref.id: _used(b) for ref, b in zip(body.program.inputs, inputs, strict=True)}
        self._frames.append(held)
        returned = super().body(body, inputs)
        outputs = [_used(buffer) for buffer in returned[: len(body.outputs)]]
        self._frames.pop()
        if not self._frames:
            accounted = {*inputs, *outputs}
            left = dict.fromkeys(b for b in held.values() if b not in accounted and not b.kept)
            self._footprint.leaks = [buffer.block for buffer in left if buffer.block]
        for buffer in held.values():
            self._release(buffer)
        return returned

    def step(
        self, body: Body, op: Op, operands: list[Buffer], targets: Sequence[TensorRef]
    ) -> Sequence[Buffer]:
        late = self._late_uses.get(op, ())
        for buffer, _ in late:
            self._load(buffer)
        made, held = super().step(body, op, operands, targets), self._frames[-1]
        for buffer, is_done in late:
            if is_done and buffer not in made:
                self._unload(buffer)
        for ref in op.operands if spec_of(op).frees else op.results:
            if ref.id in held:
                self._release(held.pop(ref.id))
        held.update(zip((ref.id for ref in op.results), made, strict=False))
        if self._watcher:
            self._watcher(op, self.allocator)
        return made

    def op(self, op: Op, operands: list[Buffer], targets: Sequence[TensorRef]) -> list[Buffer]:
        if frees_input(op):  # A convolution is done with its input before it makes its result.
            self.consume(operands[op.operands.index(op["input"])])
        return self.results(op, operands, targets)

    def results(self, op: Op, operands: list[Buffer], targets: Sequence[TensorRef]) -> list[Buffer]:
        spec = spec_of(op)
        written = [operands[op.operands.index(ref)] for ref in targets[len(op.results) :]]
        if op.results and spec.returns_operand and spec.returns_operand(op):
            return [_used(operands[-1]) for _ in op.results] + written
        varies: Axes = frozenset().union(*(buffer.varies for buffer in operands))
        varies = spec.varies(op, varies) if spec.varies else varies
        shared = operands[0].values if keeps_values(op) else None
        return [_used(self._new(ref.type, op, varies, shared)) for ref in op.results] + written

    def nested(self, callee: Body, operands: list[Buffer]) -> list[Buffer]:
        outputs = super().nested(callee, operands)
        for buffer in outputs:
            self._release(buffer)
        return outputs

    def either(self, op: Op, choices: list[list[Buffer]]) -> list[Buffer]:
        varies: Axes = frozenset().union(*(buffer.varies for each in choices for buffer in each))
        return [_used(self._new(ref.type, op, varies)) for ref in op.results]

    def cached_call(self, callee: Body, operands: list[Buffer]) -> list[Buffer]:
        key = callee, *operands
        if key not in self._cached:
            self._cached[key] = _kept(self.body(callee, operands))
        return [_used(buffer) for buffer in self._cached[key]]

    def trace(self, trace: Trace, operands: list[Buffer]) -> list[Buffer]:
        """A trace's slots stay for as long as the mesh is open."""
        return trace.follow(operands, lambda body, buffers: _kept(self.body(body, buffers)))


def _used(buffer: Buffer) -> Buffer:
    buffer.users += 1
    return buffer


def _kept(buffers: list[Buffer]) -> list[Buffer]:
    for buffer in buffers:
        buffer.kept = True
    return buffers
