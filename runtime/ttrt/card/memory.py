"""A card's memory along a program, with all that ttnn allocates within its ops."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from ttrt.card.chip import Chip
from ttrt.card.footprint import Buffer, Simulation
from ttrt.card.launch import Breach, Buffers, Consume, Harm, Launch, Release, Temporary
from ttrt.device.memory import Allocator, Block
from ttrt.errors import Error
from ttrt.ir.calls import Body
from ttrt.ir.program import Op
from ttrt.ir.types import BufferType, TensorRef, TensorType

_REMEDIES = {
    BufferType.DRAM: "Avoid shapes that tiles pad heavily, use a narrower dtype, free tensors "
    "sooner, or shard over more devices.",
    BufferType.L1: "Keep more tensors in DRAM, shard over more cores, or use a narrower dtype.",
}
_MOST_SHORTAGES = 200
_SMALLER_KERNEL = "Use smaller blocks, slices or dtypes, or move tensors from L1 to DRAM."


def memory_breaches(
    body: Body, launches: Mapping[Op, Launch], chip: Chip
) -> list[tuple[Op, Breach]]:
    simulation = _CardSimulation(body, launches, Allocator(chip.regions))
    simulation.run(body, [False] * len(body.program.inputs))
    return simulation.breaches


class _CardSimulation(Simulation):
    """It goes on past a tensor that does not fit, as if that had taken no room."""

    def __init__(self, body: Body, launches: Mapping[Op, Launch], allocator: Allocator) -> None:
        # The frameworks keep their inputs, so a program cannot free them.
        super().__init__(body.program.mesh_shape, allocator, keeps_inputs=True)
        self.breaches: list[tuple[Op, Breach]] = []
        self._launches, self._op = launches, next(iter(body.ops), None)
        self._cached_by_ttnn: dict[Hashable, Block | None] = {}
        self._shortages: Counter[BufferType] = Counter()

    def op(self, op: Op, operands: list[Buffer], targets: Sequence[TensorRef]) -> list[Buffer]:
        self._op, launch = op, self._launches.get(op)
        if launch is None or not launch.steps or launch.is_refused:
            return super().op(op, operands, targets)
        made = None
        held: dict[Temporary, Block | None] = {}
        for step in launch.steps:
            match step:
                case Temporary(type, role, None):
                    held[step] = self.place(type, f"the {role} of op {op.index} ({op.name})")
                case Temporary(type, role, key):
                    if key not in self._cached_by_ttnn:
                        self._cached_by_ttnn[key] = self.place(type, f"a cached {role}")
                case Release(temporary):
                    self._free(held.pop(temporary))
                case Consume(position):
                    self._free(operands[position].block)
                case Buffers(size):
                    self._require_room_for_buffers(size)
                case _:
                    made = made or super().op(op, operands, targets)
        made = made or super().op(op, operands, targets)
        for block in held.values():
            self._free(block)
        return made

    def place(self, type: TensorType, owner: object) -> Block | None:
        try:
            if not type.on_device or self.allocator.has_room(type):
                return super().place(type, owner)
        except Error:
            return None  # The rules for shard specs have named the fault.
        self._report_shortage(type, owner)
        return None

    def _free(self, block: Block | None) -> None:
        if block:
            self.allocator.free(block)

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
        rule = f"each tensor needs one free block of {buffer.upper()}"
        self._report(rule, found, _REMEDIES.get(buffer, "Open the device with a larger region."))

    def _require_room_for_buffers(self, size: int) -> None:
        """Circular buffers grow up from the bottom of L1, and tensors down from its top."""
        room = self.allocator.gap_at_bottom(BufferType.L1)
        if not self.allocator.allocated[BufferType.L1]:
            room += self.allocator.regions[BufferType.L1_SMALL].size
        if size > room:
            found = f"they take {size:,} bytes of a core, and {room:,} are free"
            rule = "a kernel's circular buffers must fit in L1, below the tensors there"
            self._report(rule, found, _SMALLER_KERNEL)

    def _report(self, rule: str, found: str, remedy: str) -> None:
        if self._op:
            self.breaches.append((self._op, Breach(Harm.MEMORY, rule, found, remedy)))
