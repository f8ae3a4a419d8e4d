"""One op as ttnn would launch it: the rules that it breaks, and what it asks of memory."""

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from ttrt.card.chip import Chip
from ttrt.card.terms import DRAM, TILED
from ttrt.ir.program import Op
from ttrt.ir.types import (
    BufferType,
    DType,
    Layout,
    MemoryConfig,
    MemoryLayout,
    MeshShape,
    TensorType,
)

RELEASE = "0.81.1"
"""The release of ttnn that the rules were checked against."""

RETYPE = "Typecast it first."
RELAYOUT = "Convert it with to_layout first."
UNSHARD = "Keep it interleaved, with to_memory_config."
RESHARD = "Change the shard spec, or keep the tensor interleaved."
RESHAPE = "Reshape or pad the operands first."
RECONFIGURE = "Correct the config, or leave it out so that ttnn chooses."
DECOMPOSE = "Express it with simpler ops."
_REDECLARE = "Declare the result as ttnn gives it, and convert it afterwards."


class Harm(StrEnum):
    REFUSED = "refused"  # ttnn raises an error, or crashes.
    MEMORY = "memory"  # DRAM or L1 runs out.
    RESULT = "result"  # The result is not of its declared type, which a debug runtime refuses.
    VALUES = "values"  # It runs, and computes something else than ttrt does.


class Breach(NamedTuple):
    harm: Harm
    rule: str
    found: str
    remedy: str


@dataclass(eq=False)
class Temporary:
    """A tensor that lives within the op. With a `key`, ttnn's program cache keeps it for good."""

    type: TensorType
    role: str
    key: Hashable = None


class Release(NamedTuple):
    temporary: Temporary


class Consume(NamedTuple):
    """ttnn frees the operand at `position`, although the program still holds it."""

    position: int


class Buffers(NamedTuple):
    """A kernel runs, and its circular buffers take `size` bytes at the bottom of L1."""

    size: int


class Results(NamedTuple):
    """The op's results are allocated."""


Event = Temporary | Release | Consume | Buffers | Results


class Launch:
    """Operands are named by their fields, and "result" names the first result."""

    def __init__(self, op: Op, chip: Chip, mesh_shape: MeshShape = (1, 1)) -> None:
        self.op, self.chip, self.mesh_shape = op, chip, mesh_shape
        self.breaches: list[Breach] = []
        self.steps: list[Event] = []
        self.meets_host = len({ref.type.on_device for ref in op.operands + op.results}) > 1
        """Whether data passes between the host and the device."""

    def __getitem__(self, name: str) -> TensorType:
        type: TensorType = self.op.results[0].type if name == "result" else self.op[name].type
        return type

    def has(self, name: str) -> bool:
        return name == "result" or self.op.fields.get(name) is not None

    @property
    def result(self) -> TensorType:
        return self.op.results[0].type

    @property
    def is_refused(self) -> bool:
        return any(breach.harm is Harm.REFUSED for breach in self.breaches)

    def require(self, holds: object, rule: str, remedy: str, harm: Harm = Harm.REFUSED) -> bool:
        if not holds:
            operands = ", ".join(describe(ref.type) for ref in self.op.operands)
            results = ", ".join(describe(ref.type) for ref in self.op.results)
            self.breach(rule, " -> ".join(filter(None, (operands, results))), remedy, harm)
        return bool(holds)

    def breach(self, rule: str, found: str, remedy: str, harm: Harm = Harm.REFUSED) -> None:
        if not any(known.rule == rule for known in self.breaches):
            self.breaches.append(Breach(harm, rule, found, remedy))

    def expect(
        self,
        names: str,
        dtypes: Collection[DType] | None = None,
        layout: Layout | None = None,
        sharding: Collection[MemoryLayout] | None = None,
        buffer: BufferType | None = None,
    ) -> None:
        """The usual rules, for each of the space-separated `names` that the op has."""
        for name in filter(self.has, names.split()):
            type = self[name]
            memory = type.memory or DRAM
            if dtypes is not None and type.dtype not in dtypes:
                self._unexpected(name, _one_of(dtypes), RETYPE)
            if layout is not None and type.layout is not layout:
                self._unexpected(name, "tiled" if layout is TILED else "row-major", RELAYOUT)
            if sharding is not None and memory.layout not in sharding:
                self._unexpected(name, _one_of(sharding), "Move it with to_memory_config.")
            if buffer is not None and memory.buffer is not buffer:
                self._unexpected(name, f"in {buffer.upper()}", "Move it with to_memory_config.")

    def gives(
        self,
        dtype: DType | None = None,
        layout: Layout | None = None,
        memory: MemoryConfig | None = None,
        position: int = 0,
    ) -> None:
        """What the kernel returns, whatever the program declares."""
        declared = self.op.results[position].type
        place = declared.memory and (declared.memory.buffer, declared.memory.layout)
        for given, holds in (
            (dtype, dtype is declared.dtype),
            (layout, layout is declared.layout),
            (memory, memory and (memory.buffer, memory.layout) == place),
        ):
            if given is not None and not holds and not self.is_refused:
                name = f"result {position}" if position else "the result"
                rule = f"{name} that ttnn gives is {given}"
                self.breach(rule, f"it is declared {describe(declared)}", _REDECLARE, Harm.RESULT)

    def gives_like(self, type: TensorType) -> None:
        self.gives(type.dtype, type.layout)

    def temporary(self, type: TensorType, role: str, key: Hashable = None) -> Temporary:
        """Allocate a tensor, which lives until it is released or the op ends."""
        self.steps.append(temporary := Temporary(type, role, key))
        return temporary

    def release(self, *temporaries: Temporary) -> None:
        self.steps += map(Release, temporaries)

    @contextmanager
    def briefly(self) -> Iterator[None]:
        """The temporaries of the block are released at its end."""
        start = len(self.steps)
        yield
        self.release(*(step for step in self.steps[start:] if isinstance(step, Temporary)))

    def consume(self, name: str) -> None:
        self.steps.append(Consume(self.op.operands.index(self.op[name])))

    def place_results(self) -> None:
        """If an op never says when, its results are allocated after all its other steps."""
        self.steps.append(Results())

    def kernel(self, buffer_bytes: int) -> None:
        self.steps.append(Buffers(buffer_bytes))

    def run(self, buffer_bytes: int) -> None:
        """Run the kernel that writes the results."""
        self.place_results()
        self.kernel(buffer_bytes)

    def _unexpected(self, name: str, wanted: str, remedy: str) -> None:
        self.breach(f"`{name}` must be {wanted}", f"it is {describe(self[name])}", remedy)


Launcher = Callable[[Launch], None]
LAUNCHERS: dict[str, Launcher] = {}


def launches(*names: str) -> Callable[[Launcher], Launcher]:
    """Say which ops a function launches, by their MLIR names."""

    def register(launcher: Launcher) -> Launcher:
        assert LAUNCHERS.keys().isdisjoint(names), "an op is launched in one way"
        LAUNCHERS.update(dict.fromkeys(names, launcher))
        return launcher

    return register


def describe(type: TensorType) -> str:
    memory = type.memory
    if memory and memory.is_sharded:
        return f"{type} in shards of {list(memory.shard_shape)} on {memory.cores} cores"
    return str(type)


def accumulates_in_float32(op: Op, default: bool = False) -> bool:
    config = op.fields.get("compute_config")
    return bool(config.get("fp32_dest_acc_en")) if config else default


def _one_of(choices: Collection[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last
