"""Lift decoded tables of any schema into `Program` and `Op` records."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from ttrt.errors import Error, abridged, located
from ttrt.formats.flatbuffers.schema import Record, Schema, Table, Type, Union, Vector
from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.older_ops import modernize
from ttrt.formats.ttnn.tensor_records import read_tensor_ref
from ttrt.ir.fields import RESULT_TYPE_FIELDS, TUNING_FIELDS
from ttrt.ir.program import Op, Program, Sharding
from ttrt.ir.types import TensorRef, checked_mesh_shape


@cache
def own_fields(table: Table) -> dict[str, Type]:
    """The operand and attribute fields that an op of this table may have, in slot order."""
    fields: dict[str, Type] = {}
    for name, (_, type, _) in table.fields.items():
        if name in catalog.SPREAD_FIELDS and isinstance(type, Union):
            for member in type.members.values():
                fields |= own_fields(member)
        elif not catalog.is_selector(table, name) and not catalog.is_result(table.name, name):
            fields[catalog.FIELD_ALIASES.get(name, name)] = type
    return fields


@cache
def _flattened_fields(table: Table) -> list[tuple[str, Type, bool]]:
    """The name and type of each field that an op keeps, and whether it holds results."""
    return [
        (name, field.type, catalog.is_result(table.name, name))
        for name, field in table.fields.items()
        if not catalog.is_selector(table, name)
    ]


def field_defaults(table: Table) -> dict[str, Any]:
    return {catalog.FIELD_ALIASES.get(name, name): f.default for name, f in table.fields.items()}


class Lifter:
    def __init__(self, schema: Schema) -> None:
        self._op_tables = schema.unions["OpType"].members
        self._refs: dict[int, TensorRef] = {}

    def program(self, index: int, record: Record, ops: list[Op]) -> Program:
        mesh = record.get("mesh_shape") or {"y": 1, "x": 1}
        with located(f"program {program_name(index, record)}"):
            program = Program(
                program_name(index, record),
                index,
                tuple(map(self._ref, record["inputs"] or ())),
                tuple(map(self._ref, record["outputs"] or ())),
                tuple(ops),
                record["private"],
                checked_mesh_shape((mesh["y"], mesh["x"])),
                libraries=libraries(record),
                debug_info=record.get("debug_info"),
                semaphores=tuple(ref["global_id"] for ref in record.get("semaphore_inputs") or ()),
            )
            if record.get("interface"):
                _read_interface(program, record["interface"])
        return program

    def exact_op(self, op: Op, operation: Record) -> None:
        """Fill in `op` from an operation that was read with its own schema."""
        if operation["type"] is None:
            raise Error("it has no body")
        table = self._op_tables[operation["type_type"]]
        self.fill(op, table, operation["type"])
        modernize(op, table)
        if op.unsupported or op.name == "mesh_shard":
            return
        if op.name not in catalog.op_tables():
            op.unsupported = "ttrt does not know this op"
            return
        ours, _ = catalog.op_tables()[op.name]
        if ours is not table:
            _conform(op, table, ours)

    def fill(self, op: Op, table: Table, body: Record) -> None:
        variant = body.get("type")
        if isinstance(variant, int):
            raise Error(f"{table.name} has no type number {variant}")
        op.name = catalog.op_name(table.name, variant)
        op.unsupported = catalog.UNSUPPORTED.get(op.name)
        operands: list[TensorRef] = []
        results: list[TensorRef] = []
        self._flatten(table, body, op.fields, operands, results)
        op.operands, op.results = tuple(operands), tuple(results)
        # A trace of an older compiler has no such program, and the first is never one.
        if op.fields.get("allocate_slots_program_id") == 0:
            op.fields["allocate_slots_program_id"] = None
        if not results and isinstance(handle := body.get("out"), dict):
            op.handles = (handle["global_id"],)

    def _flatten(
        self,
        table: Table,
        body: Record,
        fields: dict[str, Any],
        operands: list[TensorRef],
        results: list[TensorRef],
    ) -> None:
        for name, type, is_result in _flattened_fields(table):
            value = body[name]
            if isinstance(type, Union) and value is not None:
                member = type.members[body[f"{name}_type"]]
                if name in catalog.SPREAD_FIELDS:
                    self._flatten(member, value, fields, operands, results)
                    continue
                if catalog.wraps_one_value(type):
                    ((inner, (_, type, _)),) = member.fields.items()
                    value = value[inner]
            if catalog.holds_tensors(type):
                many = isinstance(type, Vector)
                refs = [self._ref(item) for item in (value if many else [value]) or () if item]
                (results if is_result else operands).extend(refs)
                value = tuple(refs) if many else next(iter(refs), None)
            if not is_result and name not in catalog.SPREAD_FIELDS:
                fields[catalog.FIELD_ALIASES.get(name, name)] = value

    def _ref(self, record: Record) -> TensorRef:
        # The reader hands out one record for each table, and the binary keeps them all alive.
        if id(record) not in self._refs:
            self._refs[id(record)] = read_tensor_ref(record)
        return self._refs[id(record)]


def _conform(op: Op, theirs: Table, ours: Table) -> None:
    """Refuse fields that our schema lacks, and give those that theirs lacks our defaults."""
    known = own_fields(ours).keys() | TUNING_FIELDS | RESULT_TYPE_FIELDS
    their_defaults = field_defaults(theirs)
    for name in sorted(op.fields.keys() - known):
        if op.fields[name] not in (their_defaults.get(name), [], ()):
            op.unsupported = f"ttrt does not know its field {name!r}"
    for name, default in field_defaults(ours).items():
        if name in own_fields(ours) and name not in RESULT_TYPE_FIELDS:
            op.fields.setdefault(name, default if "program_id" not in name else None)


def _read_interface(program: Program, record: Record) -> None:
    program.input_names = tuple(name or None for name in record["input_names"] or ())
    program.input_shardings = _shardings(record["input_shardings"] or [], program.inputs)
    program.output_shardings = _shardings(record["output_shardings"] or [], program.outputs)
    names = [name for name in program.input_names if name]
    if len(program.input_names) not in (0, len(program.inputs)) or len(set(names)) < len(names):
        raise Error("its inputs do not have one name each, or two have the same")


def _shardings(records: list[Record], refs: Sequence[TensorRef]) -> tuple[Sharding | None, ...]:
    if len(records) not in (0, len(refs)):
        raise Error(f"it has {len(records)} shardings for {len(refs)} tensors")
    shardings: list[Sharding | None] = []
    for record, ref in zip(records, refs, strict=False):
        dims = record["dims"] or []
        if len(dims) not in (0, 2) or any(dim >= len(ref.shape) for dim in dims):
            raise Error(f"{ref.type} cannot be sharded along {abridged(str(dims), 60)}")
        rows, columns = (dim if dim >= 0 else None for dim in dims or (-1, -1))
        shardings.append((rows, columns) if dims else None)
    return tuple(shardings)


def libraries(record: Record) -> dict[int, memoryview]:
    return {
        each["dylib_id"]: each["raw_file"] for each in record["dylibs"] or () if each["raw_file"]
    }


def program_name(index: int, record: Record) -> str:
    return str(record["name"] or index)


def blank_ops(index: int, record: Record) -> list[Op]:
    """The ops of a program, with only what every schema keeps in the same place."""
    name = program_name(index, record)
    return [
        Op("unknown", name, number, operation["loc_info"] or "", operation["debug_info"] or "")
        for number, operation in enumerate(record["operations"] or ())
    ]
