"""Device memory along a program. Shapes are static, so it is known before anything runs."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle

from ttrt.device.memory import Allocator, Block
from ttrt.errors import Error
from ttrt.executor.plan import Plan
from ttrt.executor.step import Step
from ttrt.executor.traces import last, split_operands
from ttrt.ir.program import Op
from ttrt.ir.types import TILE, BufferType, Layout, MeshShape, TensorRef, TensorType
from ttrt.ops.registry import KERNELS

Watcher = Callable[[Op, Allocator], None]
Axes = frozenset[int]
"""The mesh axes along which devices hold different values. Equal shards are stored once."""

_RETURNS_ITS_OPERAND = frozenset(
    {"to_layout", "to_device", "to_memory_config", "typecast", "annotate"}
    | {"region_start", "region_end"}
)
_UNITES_DEVICES = frozenset({"all_gather", "all_reduce", "all_reduce_async", "aggregate_tensor"})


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
    varies: Axes = frozenset()
    users: int = 0
    kept: bool = False


def simulate(
    plan: Plan, allocator: Allocator, resident: Sequence[bool], watcher: Watcher | None = None
) -> Footprint:
    """Allocate and free as a card would. `resident` marks inputs that `allocator` already has."""
    return _Simulation(plan.program.mesh_shape, allocator, watcher).run(plan, resident)


class _Simulation:
    def __init__(
        self, mesh_shape: MeshShape, allocator: Allocator, watcher: Watcher | None
    ) -> None:
        self._mesh_shape, self._allocator, self._watcher = mesh_shape, allocator, watcher
        self._footprint = Footprint()
        self._host_bytes = 0
        self._cached: dict[tuple[object, ...], list[_Buffer]] = {}

    def run(self, plan: Plan, resident: Sequence[bool]) -> Footprint:
        inputs = []
        for index, (ref, placed) in enumerate(zip(plan.program.inputs, resident, strict=True)):
            try:
                inputs.append(_Buffer(None, 0) if placed else self._new(ref.type, f"input {index}"))
            except Error as error:
                error.within(f"{plan.program}, input {index}")
                raise
        self._call(plan, inputs, is_main=True)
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

    def _call(self, plan: Plan, inputs: list[_Buffer], *, is_main: bool = False) -> list[_Buffer]:
        """The outputs, each with one use that the caller now holds."""
        live = {ref.id: _used(b) for ref, b in zip(plan.program.inputs, inputs, strict=True)}
        for step in plan.steps:
            op = step.op
            try:
                made = self._step(step, [live[ref.id] for ref in op.operands])
            except Error as error:
                error.within(repr(op))
                raise
            freed = op.operands if op.name == "deallocate" else op.results
            for buffer in [live.pop(ref.id) for ref in freed if ref.id in live]:
                self._release(buffer)
            live.update(zip((ref.id for ref in op.results), made, strict=True))
            if self._watcher:
                self._watcher(op, self._allocator)
        outputs = [_used(live[ref.id]) for ref in plan.program.outputs]
        if is_main:
            accounted = {*inputs, *outputs}
            left = dict.fromkeys(b for b in live.values() if b not in accounted and not b.kept)
            self._footprint.leaks = [buffer.block for buffer in left if buffer.block]
        for buffer in live.values():
            self._release(buffer)
        return outputs

    def _step(self, step: Step, operands: list[_Buffer]) -> list[_Buffer]:
        op = step.op
        if op.name == "call":
            return self._call(step.callees[0], operands)
        if op.name == "load_cached":
            key = step.callees[0], *operands
            if key not in self._cached:
                self._cached[key] = _kept(self._call(step.callees[0], operands))
            return [_used(buffer) for buffer in self._cached[key]]
        if op.name == "capture_or_execute_trace":
            return self._trace(step, operands)
        if op.name in ("case", "while_loop"):
            return self._control_flow(step, operands[1:] if op.name == "case" else operands)
        if op.name == "point_to_point" and step.writes:
            return [_used(operands[-1]) for _ in op.results]
        if len(op.results) == len(operands) == 1 and _is_view(op, op.operands[0], op.results[0]):
            return [_used(operands[0])]
        varies = _variation(op, frozenset().union(*(buffer.varies for buffer in operands)))
        return [_used(self._new(ref.type, op, varies)) for ref in op.results]

    def _control_flow(self, step: Step, operands: list[_Buffer]) -> list[_Buffer]:
        """Each program that it may call is counted once."""
        varies: Axes = frozenset()
        for callee in step.callees:
            for buffer in self._call(callee, operands):
                varies |= buffer.varies
                self._release(buffer)
        return [_used(self._new(ref.type, step.op, varies)) for ref in step.op.results]

    def _trace(self, step: Step, operands: list[_Buffer]) -> list[_Buffer]:
        """A trace's slots stay for as long as the mesh is open."""
        count = len(step.op.results)
        if len(step.callees) == 1:
            return last(_kept(self._call(step.callees[0], operands)), count)
        resident, staged = split_operands(step.op, step.callees[0].program)
        slots = _kept(self._call(step.callees[0], [operands[at] for at in resident]))
        self._call(step.callees[1], [operands[at] for at in staged] + slots)
        return last(slots, count)


def _used(buffer: _Buffer) -> _Buffer:
    buffer.users += 1
    return buffer


def _kept(buffers: list[_Buffer]) -> list[_Buffer]:
    for buffer in buffers:
        buffer.kept = True
    return buffers


def _variation(op: Op, of_operands: Axes) -> Axes:
    axis = op.fields.get("cluster_axis")
    axes = frozenset((0, 1) if axis is None else (axis,))
    if op.name == "distribute_tensor":
        splits = [place["type"] == "Shard" for place in op["mapper_config"]["placements"] or ()]
        # A single placement stands for the whole mesh.
        return frozenset(axis for axis, split in zip(range(2), cycle(splits)) if split)
    if op.name in _UNITES_DEVICES:
        return of_operands - axes
    parameters = KERNELS[op.name].parameters if op.name in KERNELS else ()
    knows_its_device = "grid" in parameters or "device_index" in parameters
    return of_operands | axes if knows_its_device else of_operands


def _is_view(op: Op, source: TensorRef, result: TensorRef) -> bool:
    """Whether ttnn gives back the operand's own buffer."""
    before, after = source.type, result.type
    if op.name != "reshape":
        return before == after and op.name in _RETURNS_ITS_OPERAND
    old, new = (1, 1, *before.shape)[-2:], (1, 1, *after.shape)[-2:]
    same_rows = old[0] == new[0] or old[0] % TILE == new[0] % TILE == 0
    same_place = (before.memory, before.layout) == (after.memory, after.layout)
    return same_place and old[1] == new[1] and (same_rows or before.layout is Layout.ROW_MAJOR)
