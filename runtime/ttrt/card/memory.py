"""Device memory along a program, with all that ttnn allocates within its ops."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ttrt.card import labels
from ttrt.card.account import LiveTensor, Purpose, Usage
from ttrt.card.chip import Chip
from ttrt.card.footprint import Buffer, Simulation
from ttrt.card.labels import Label
from ttrt.card.launch import Breach, Buffers, Consume, Harm, Launch, Release, Temporary
from ttrt.device.memory import Allocation, Allocator
from ttrt.errors import Error
from ttrt.ir.calls import Body
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TILE, BufferType, TensorRef, TensorType

_REMEDIES = {
    BufferType.DRAM: "Avoid shapes that tiles pad heavily, use a narrower dtype, free tensors "
    "sooner, or shard over more devices.",
    BufferType.L1: "Keep more tensors in DRAM, shard over more cores, or use a narrower dtype.",
}
_MOST_SHORTAGES = 200
_SMALLER_KERNEL = "Use smaller blocks, slices or dtypes, or move tensors from L1 to DRAM."


def shortage_rule(buffer: BufferType) -> str:
    return f"each tensor needs one free block of {buffer.upper()}"


class _Moment(NamedTuple):
    """The state of one region, in bytes a bank. Of two, the fuller is the greater."""

    need: int
    allocated: int
    time: int
    buffers: int


class Ledger(Simulation):
    """Notes when each block comes and goes. A region that overflows goes on as if it were larger.

    First fit places tensors alike in a region of any size. So a program fits exactly if the peak
    is within the capacity, and the excess is what the region lacks.
    """

    def __init__(
        self, body: Body, launches: Mapping[Op, Launch], chip: Chip, kinds: Mapping[int, str]
    ) -> None:
        # The frameworks keep their inputs, so a program cannot free them.
        super().__init__(body.program.mesh_shape, Allocator(chip.regions), keeps_inputs=True)
        self.breaches: list[tuple[Op, Breach]] = []
        self.ops: list[Op] = []
        self._launches, self._op = launches, next(iter(body.ops), None)
        self._cached_by_ttnn: dict[Hashable, Allocation | None] = {}
        self._shortages: Counter[BufferType] = Counter()
        self._time = self._caching = 0
        self._born: dict[Allocation, int] = {}
        self._died: dict[Allocation, int] = {}
        self._fullest = {buffer: [_Moment(0, 0, 0, 0)] for buffer in chip.regions}  # By step.
        self._labels: dict[Buffer, Label] = {}
        self._of_block: dict[Allocation | None, Label] = {}
        self._factors: set[Allocation | None] = set()
        self._inputs = labels.of_inputs(body.program, kinds)
        self.leaks = self.run(body, [False] * len(body.program.inputs)).leaks

    def usage(self, buffer: BufferType) -> Usage:
        region, moments = self.allocator.regions[buffer], self._fullest[buffer]
        return Usage(
            buffer.upper(),
            region.size * region.banks,
            region.banks,
            self.ops,
            [moment.need * region.banks for moment in moments],
            [moment.buffers * region.banks for moment in moments],
            partial(self._tensors, buffer),
        )

    def _tensors(self, buffer: BufferType) -> list[LiveTensor]:
        times = [moment.time for moment in self._fullest[buffer]]
        banks, found = self.allocator.regions[buffer].banks, []
        for block, born in self._born.items():
            first = bisect_left(times, born)
            last = bisect_left(times, self._died.get(block, self._time + 1)) - 1
            if block.buffer is buffer and first <= last:
                label, type, size = self._of_block[block], block.type, block.size * banks
                padding = size - type.volume * type.dtype.tile_bytes // (TILE * TILE)
                facts = size, padding, first, last, block in self._factors
                found.append(LiveTensor(str(label), label.kind, type, *facts))
        return found

    def body(self, body: Body, inputs: Sequence[Buffer]) -> list[Buffer]:
        while self._inputs:  # The first body is the program's own.
            self._mark(inputs[len(self._inputs) - 1], self._inputs.pop())
        return super().body(body, inputs)

    def cached_call(self, callee: Body, operands: list[Buffer]) -> list[Buffer]:
        for buffer in operands:
            self._labels[buffer].is_used_as(Purpose.WEIGHTS)
        self._caching += 1
        outputs = super().cached_call(callee, operands)
        self._caching -= 1
        return outputs

    def either(self, op: Op, choices: list[list[Buffer]]) -> list[Buffer]:
        made = super().either(op, choices)
        for buffer in made:
            self._mark(buffer, Label(Purpose.ACTIVATIONS, op=op))
        return made

    def op(self, op: Op, operands: list[Buffer], targets: Sequence[TensorRef]) -> list[Buffer]:
        if self.ops:
            for buffer, moments in self._fullest.items():
                moments.append(self._moment(buffer))
        self._op = op
        self.ops.append(op)
        self._note_uses(op, operands)
        made = self._launch(op, operands, targets)
        if fresh := [buffer for buffer in made if buffer not in self._labels]:
            sources = [self._labels[buffer] for buffer in operands]
            label = labels.of_results(op, sources, is_cached=bool(self._caching))
            for result in fresh:
                self._mark(result, label)
        return made

    def _note_uses(self, op: Op, operands: list[Buffer]) -> None:
        spec = spec_of(op)
        if spec.weight and (ref := op.fields.get(spec.weight[0])):
            weight = operands[op.operands.index(ref)]
            self._labels[weight].is_used_as(Purpose.WEIGHTS)
            if "out_channels" not in op.fields:
                self._factors.add(weight.block)
        if "cache" in spec.writes:
            self._labels[operands[op.operands.index(op["cache"])]].is_used_as(Purpose.CACHES)

    def _mark(self, buffer: Buffer, label: Label) -> None:
        self._labels[buffer] = self._of_block[buffer.block] = label

    def _launch(self, op: Op, operands: list[Buffer], targets: Sequence[TensorRef]) -> list[Buffer]:
        launch = self._launches.get(op)
        if launch is None or not launch.steps or launch.is_refused:
            return super().op(op, operands, targets)
        made = None
        held: dict[Temporary, Allocation | None] = {}
        for step in launch.steps:
            match step:
                case Temporary(key=None):
                    held[step] = self._temporary(op, step, f"the {step.role} of op {op.index}")
                case Temporary(key=key):
                    if key not in self._cached_by_ttnn:
                        block = self._temporary(op, step, f"a cached {step.role}")
                        self._cached_by_ttnn[key] = block
                case Release(temporary):
                    self.free(held.pop(temporary))
                case Consume(position):
                    self.consume(operands[position])
                case Buffers(size):
                    self._run_kernel(size)
                case _:
                    made = made or self.results(op, operands, targets)
        made = made or self.results(op, operands, targets)
        for block in held.values():
            self.free(block)
        return made

    def _temporary(self, op: Op, temporary: Temporary, owner: str) -> Allocation | None:
        block = self.place(temporary.type, owner)
        self._of_block[block] = Label(Purpose.TEMPORARIES, op=op, role=temporary.role)
        return block

    def place(self, type: TensorType, owner: object) -> Allocation | None:
        if type.memory is None:
            return None
        buffer = type.memory.buffer
        try:
            if not self.allocator.has_room(type) and not self._overflows(buffer):
                self._report_shortage(type, owner)
        except Error:
            return None  # The rules for shard specs have named the fault.
        block = self.allocator.allocate(type, owner, past_end=True)
        self._time += 1
        if block.size:
            self._born[block] = self._time
        self._note(buffer)
        return block

    def free(self, block: Allocation | None) -> None:
        self._time += 1
        if block:
            self._died.setdefault(block, self._time)
        super().free(block)

    def _moment(self, buffer: BufferType, buffers: int = 0) -> _Moment:
        need = self.allocator.extent(buffer) + buffers
        return _Moment(need, self.allocator.allocated[buffer], self._time, buffers)

    def _note(self, buffer: BufferType, buffers: int = 0) -> None:
        moments = self._fullest[buffer]
        moments[-1] = max(moments[-1], self._moment(buffer, buffers))

    def _overflows(self, buffer: BufferType) -> bool:
        """Until it stops, further shortages only follow from the first."""
        return self.allocator.extent(buffer) > self.allocator.regions[buffer].size

    def _report_shortage(self, type: TensorType, owner: object) -> None:
        assert type.memory is not None
        buffer = type.memory.buffer
        self._shortages[buffer] += 1
        # Of DRAM only the first, since the same live tensors are behind those that follow.
        if self._shortages[buffer] > (1 if buffer is BufferType.DRAM else _MOST_SHORTAGES):
            return
        found = self.allocator.shortage(type)
        if not isinstance(owner, Op):
            found = f"for {owner}, {found}"
        cached = sum(b.size for b in self._cached_by_ttnn.values() if b and b.buffer is buffer)
        if cached:
            found += f". Earlier reshapes have left {cached:,} bytes a bank in ttnn's program cache"
        remedy = _REMEDIES.get(buffer, "Open the device with a larger region.")
        self._report(shortage_rule(buffer), found, remedy)

    def _run_kernel(self, size: int) -> None:
        """Circular buffers grow up from the bottom of L1, and tensors down from its top."""
        l1, regions = BufferType.L1, self.allocator.regions
        below = regions[l1].size - self.allocator.extent(l1)
        room = below + (0 if self.allocator.allocated[l1] else regions[BufferType.L1_SMALL].size)
        if size > room >= 0:
            found = f"they take {size:,} bytes of a core, and {room:,} are free"
            rule = "a kernel's circular buffers must fit in L1, below the tensors there"
            self._report(rule, found, _SMALLER_KERNEL)
        self._note(l1, size if size > room else min(size, below))

    def _report(self, rule: str, found: str, remedy: str) -> None:
        if self._op:
            self.breaches.append((self._op, Breach(Harm.MEMORY, rule, found, remedy)))
