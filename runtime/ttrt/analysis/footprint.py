"""Device memory along a program. Shapes are static, so it is known before anything runs."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ttrt.device.memory import Allocator, Block
from ttrt.errors import Error
from ttrt.ir.calls import Body, Trace
from ttrt.ir.program import Op
from ttrt.ir.specs import Axes, spec_of
from ttrt.ir.types import BufferType, MeshShape, TensorRef, TensorType
from ttrt.ir.walk import Walk

Watcher = Callable[[Op, Allocator], None]


@dataclass
class Footprint:
    """Sizes are bytes in one bank."""

    peak: Counter[BufferType] = field(default_factory=Counter)
    extent: Counter[BufferType] = field(default_factory=Counter)
    """How far into each region the program reaches, gaps included."""
    leaks: list[Block] = field(default_factory=list)
    """What is neither freed, returned nor cached when the program ends."""
    host_peak: int = 0
    """The most bytes that the host holds at once for the tensors of all devices."""


@dataclass(eq=False)
class _Buffer:
    """Storage that tensors share. It goes when the last of them does."""

    block: Block | None
    host_bytes: int
    varies: Axes = frozenset()  # Equal shards are stored once on the host.
    users: int = 0
    kept: bool = False


def simulate(
    body: Body, allocator: Allocator, resident: Sequence[bool], watcher: Watcher | None = None
) -> Footprint:
    """Allocate and free as a card would. `resident` marks inputs that `allocator` already has."""
    return _Simulation(body.program.mesh_shape, allocator, watcher).run(body, resident)


class _Simulation(Walk[_Buffer]):
    """Each buffer that a step or a body returns comes with one use, which the receiver holds."""

    def __init__(
        self, mesh_shape: MeshShape, allocator: Allocator, watcher: Watcher | None
    ) -> None:
        self._mesh_shape, self._allocator, self._watcher = mesh_shape, allocator, watcher
        self._footprint = Footprint()
        self._host_bytes = 0
        self._frames: list[dict[int, _Buffer]] = []  # What each open call holds, by tensor id.
        self._cached: dict[tuple[object, ...], list[_Buffer]] = {}

    def run(self, body: Body, resident: Sequence[bool]) -> Footprint:
        inputs = []
        for index, (ref, placed) in enumerate(zip(body.program.inputs, resident, strict=True)):
            try:
                inputs.append(_Buffer(None, 0) if placed else self._new(ref.type, f"input {index}"))
            except Error as error:
                error.within(f"{body.program}, input {index}")
                raise
        self.body(body, inputs)
        return self._footprint

    def _new(self, type: TensorType, owner: object, varies: Axes = frozenset()) -> _Buffer:
        footprint, block = self._footprint, None
        if type.on_device:
            block = self._allocator.allocate(type, owner)
            buffer, region = block.buffer, self._allocator.regions[block.buffer]
            reach = region.size - block.address if region.top_down else block.address + block.size
            footprint.extent[buffer] = max(footprint.extent[buffer], reach if block.size else 0)
            footprint.peak[buffer] = max(footprint.peak[buffer], self._allocator.allocated[buffer])
        size = type.volume * (4 if type.dtype.is_block_float else type.dtype.bits // 8)
        size *= math.prod(length for axis, length in enumerate(self._mesh_shape) if axis in varies)
        self._host_bytes += size
        footprint.host_peak = max(footprint.host_peak, self._host_bytes)
        return _Buffer(block, size, varies)

    def _release(self, buffer: _Buffer) -> None:
        buffer.users -= 1
        if not buffer.users and not buffer.kept:
            self._host_bytes -= buffer.host_bytes
            if buffer.block:
                self._allocator.free(buffer.block)

    def body(self, body: Body, inputs: Sequence[_Buffer]) -> list[_Buffer]:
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
        self, body: Body, op: Op, operands: list[_Buffer], targets: Sequence[TensorRef]
    ) -> Sequence[_Buffer]:
        made, held = super().step(body, op, operands, targets), self._frames[-1]
        for ref in op.operands if spec_of(op).frees else op.results:
            if ref.id in held:
                self._release(held.pop(ref.id))
        held.update(zip((ref.id for ref in op.results), made, strict=False))
        if self._watcher:
            self._watcher(op, self._allocator)
        return made

    def op(self, op: Op, operands: list[_Buffer], targets: Sequence[TensorRef]) -> list[_Buffer]:
        spec = spec_of(op)
        written = [operands[op.operands.index(ref)] for ref in targets[len(op.results) :]]
        if op.results and spec.returns_operand and spec.returns_operand(op):
            return [_used(operands[-1]) for _ in op.results] + written
        varies: Axes = frozenset().union(*(buffer.varies for buffer in operands))
        varies = spec.varies(op, varies) if spec.varies else varies
        return [_used(self._new(ref.type, op, varies)) for ref in op.results] + written

    def nested(self, callee: Body, operands: list[_Buffer]) -> list[_Buffer]:
        outputs = super().nested(callee, operands)
        for buffer in outputs:
            self._release(buffer)
        return outputs

    def either(self, op: Op, choices: list[list[_Buffer]]) -> list[_Buffer]:
        varies: Axes = frozenset().union(*(buffer.varies for each in choices for buffer in each))
        return [_used(self._new(ref.type, op, varies)) for ref in op.results]

    def cached_call(self, callee: Body, operands: list[_Buffer]) -> list[_Buffer]:
        key = callee, *operands
        if key not in self._cached:
            self._cached[key] = _kept(self.body(callee, operands))
        return [_used(buffer) for buffer in self._cached[key]]

    def trace(self, trace: Trace, operands: list[_Buffer]) -> list[_Buffer]:
        """A trace's slots stay for as long as the mesh is open."""
        return trace.follow(operands, lambda body, buffers: _kept(self.body(body, buffers)))


def _used(buffer: _Buffer) -> _Buffer:
    buffer.users += 1
    return buffer


def _kept(buffers: list[_Buffer]) -> list[_Buffer]:
    for buffer in buffers:
        buffer.kept = True
    return buffers
