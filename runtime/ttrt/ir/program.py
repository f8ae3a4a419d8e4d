"""Programs and their ops, the same from a flatbuffer, from MLIR text and from the builder."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.ir.fields import Record
from ttrt.ir.locations import source_line
from ttrt.ir.types import MeshShape, TensorRef

Sharding = tuple[int | None, int | None]
"""The dimension of the whole tensor that each mesh axis splits; None replicates along it."""

_SHOWN_LOCATION = 100
_CALLEE_FIELDS = (
    "program_id",
    "program_idx",
    "allocate_slots_program_id",
    "capture_program_id",
    "execute_program_id",
    "body_program_id",
    "condition_program_id",
)
_ANY_CALLEE = frozenset({*_CALLEE_FIELDS, "branch_program_ids"})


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
    handles: tuple[int, ...] = ()  # The ids of results that are devices or semaphores.
    text_position: str = ""  # Its line and column, if it was read from an MLIR file.
    origin: str = ""  # In a program of TTIR, the op that this is, or is a step of.

    def __getitem__(self, name: str) -> Any:
        value = self.fields.get(name)
        if value is None:
            raise Error(f"its field {name!r} is missing")
        return value

    @property
    def callees(self) -> list[int]:
        if _ANY_CALLEE.isdisjoint(self.fields):
            return []
        named = [self.fields[name] for name in _CALLEE_FIELDS if self.fields.get(name) is not None]
        return named + (self.fields.get("branch_program_ids") or [])

    def renumbered(self, programs: Mapping[int, int]) -> "Op":
        """The same op, in a binary whose programs have these new indices."""
        named = (name for name in _CALLEE_FIELDS if self.fields.get(name) is not None)
        fields: Record = self.fields | {name: programs[self.fields[name]] for name in named}
        if branches := self.fields.get("branch_program_ids"):
            fields["branch_program_ids"] = [programs[index] for index in branches]
        return replace(self, fields=fields)

    def __repr__(self) -> str:
        # Cutting a long location short would lose the user's own line.
        is_long = len(self.location) > _SHOWN_LOCATION
        location = (is_long and source_line(self.location)) or self.location
        place = f" at {abridged(location, _SHOWN_LOCATION)}" if location else ""
        line = f" on {self.text_position}" if self.text_position else ""
        op = f"op {self.index} ({abridged(self.origin or self.name)})"
        return f"program {abridged(self.program)}, {op}{line}{place}"


@dataclass(eq=False, repr=False)
class Program:
    name: str
    index: int
    inputs: tuple[TensorRef, ...]
    outputs: tuple[TensorRef, ...]
    ops: tuple[Op, ...]
    private: bool
    mesh_shape: MeshShape
    input_names: tuple[str | None, ...] = ()
    """The model's own name for each input, where the binary has one."""
    input_kinds: tuple[str | None, ...] = ()
    """For each, "input", "parameter", "constant" or "kv_cache", where the binary says."""
    input_shardings: tuple[Sharding | None, ...] = ()
    output_shardings: tuple[Sharding | None, ...] = ()
    """For each, None where the binary does not record it. Any of these four may be empty."""
    flag_inputs: frozenset[int] = frozenset()  # The positions of those that may only be 0 or 1.
    libraries: dict[int, memoryview] = field(default_factory=dict)
    """The native code that its `cpu` ops call, by id."""
    debug_info: Record | None = None  # As the schema's `DebugInfo`, which holds any goldens.
    semaphores: tuple[int, ...] = ()  # The ids of the semaphores that it takes beside its inputs.

    def __repr__(self) -> str:
        return f"program {abridged(self.name)}"


class HostFunction(NamedTuple):
    name: str
    dialect: str  # "llvm" or "ttir".
    module: str  # The text of the whole module that defines it.


@dataclass(eq=False, repr=False)
class Binary:
    """Programs that belong together. `ttrt.load` gives one that is verified."""

    name: str
    programs: tuple[Program, ...]
    system: Record | None = None  # The `SystemDesc` that it was compiled for.
    source: str = ""  # Its module as MLIR text, if it has one.
    host_functions: dict[str, HostFunction] = field(default_factory=dict)
    """Those of `source`, by the `func_name` of the `cpu` ops that call them."""
    compiler: Record = field(default_factory=dict)
    """The `version`, `schema_hash` and `ttmlir_git_hash` of what wrote it, if they are known."""
    stage: str = "TTNN"  # Or "TTIR", "StableHLO" or "VHLO", which have no layouts and fit no card.
    notice: str | None = None  # Which dumps of its file it is, if there are several.
    schema_note: str | None = None  # How it was read, if it has a schema other than ours.

    # `dataclasses.replace` drops these two, which would not describe the new programs.
    data: bytearray = field(default_factory=bytearray, init=False)
    """The file that it was loaded from, a flatbuffer or text."""
    record: Record | None = field(default=None, init=False)
    """That flatbuffer decoded, if its tables were read."""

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
            more = f". `ttrt check` lists {len(ops) - 1} more" if len(ops) > 1 else ""
            raise UnsupportedError(f"{ops[0]} is not supported: {ops[0].unsupported}{more}")

    def __repr__(self) -> str:
        return f"<ttrt.Binary {abridged(self.name)}: {len(self.programs)} programs>"
