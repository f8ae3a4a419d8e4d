"""A loaded binary: programs made of uniform op records."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.formats.flatbuffers.schema import Record, Schema
from ttrt.ir.types import MeshShape, TensorRef

Sharding = tuple[int | None, int | None]
"""The dimension of the whole tensor that each mesh axis splits; None replicates along it."""

_CALLEE_FIELDS = (
    "program_id",
    "program_idx",
    "allocate_slots_program_id",
    "capture_program_id",
    "execute_program_id",
    "body_program_id",
    "condition_program_id",
)


@dataclass(eq=False, repr=False)
class Op:
    """One operation. `fields` holds its operands and attributes, under the schema's names."""

    name: str
    program: str
    index: int
    location: str
    text: str
    fields: dict[str, Any] = field(default_factory=dict)
    operands: tuple[TensorRef, ...] = ()
    results: tuple[TensorRef, ...] = ()
    unsupported: str | None = None  # Why ttrt cannot run it.

    def __getitem__(self, name: str) -> Any:
        value = self.fields.get(name)
        if value is None:
            raise Error(f"its field {name!r} is missing")
        return value

    @property
    def callees(self) -> list[int]:
        named = [self.fields[name] for name in _CALLEE_FIELDS if self.fields.get(name) is not None]
        return named + (self.fields.get("branch_program_ids") or [])

    def __repr__(self) -> str:
        place = f" at {abridged(self.location)}" if self.location else ""
        return f"program {abridged(self.program)}, op {self.index} ({abridged(self.name)}){place}"


@dataclass(eq=False, repr=False)
class Program:
    name: str
    index: int
    inputs: tuple[TensorRef, ...]
    outputs: tuple[TensorRef, ...]
    ops: tuple[Op, ...]
    private: bool
    mesh_shape: MeshShape
    record: Record
    input_names: tuple[str | None, ...] = ()
    """The model's own name for each input, where the binary has one."""
    input_shardings: tuple[Sharding | None, ...] = ()
    output_shardings: tuple[Sharding | None, ...] = ()
    """For each, None where the binary does not record it. Any of these three may be empty."""

    @cached_property
    def libraries(self) -> dict[int, memoryview]:
        """The native code that its `cpu` ops call, by id."""
        entries = self.record["dylibs"] or ()
        return {entry["dylib_id"]: entry["raw_file"] for entry in entries if entry["raw_file"]}

    def __repr__(self) -> str:
        return f"program {abridged(self.name)}"


@dataclass(eq=False, repr=False)
class Binary:
    """A verified `.ttnn` file. `record` is all of it, as decoded with `schema`."""

    name: str
    programs: tuple[Program, ...]
    record: Record
    schema: Schema
    data: bytearray
    notice: str | None = None  # Says so if the binary was recovered from its debug text.

    @property
    def mesh_shape(self) -> MeshShape:
        """The mesh that the first program asks for."""
        return self.programs[0].mesh_shape

    def program(self, which: int | str) -> Program:
        """A program by index or name."""
        for program in self.programs:
            if which in (program.index, program.name):
                return program
        choices = ", ".join(f"{p.index} ({p.name})" for p in self.programs if not p.private)
        raise Error(f"{self.name} has no program {which!r}; try {abridged(choices)}")

    def reachable(self, program: Program) -> list[Program]:
        """`program` and all that it calls."""
        found, seen = [program], {program.index}
        for caller in found:
            fresh = {index for op in caller.ops for index in op.callees} - seen
            seen |= fresh
            found += [self.programs[index] for index in sorted(fresh)]
        return found

    def unsupported_ops(self, program: Program | None = None) -> list[Op]:
        programs = self.programs if program is None else self.reachable(program)
        return [op for each in programs for op in each.ops if op.unsupported]

    def require_supported(self, program: Program) -> None:
        if ops := self.unsupported_ops(program):
            more = f", with {len(ops) - 1} more; `ttrt check` lists all" if len(ops) > 1 else ""
            raise UnsupportedError(
                f"{ops[0]} is not supported: {ops[0].unsupported}{more}. "
                "Compile the program so that it does not use this op."
            )

    def __repr__(self) -> str:
        return f"<ttrt.Binary {abridged(self.name)}: {len(self.programs)} programs>"
