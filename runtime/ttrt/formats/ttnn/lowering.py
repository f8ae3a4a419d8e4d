"""Lower `Op` records into the tables of our schema, each with its MLIR text."""

from collections.abc import Sequence
from typing import Any

from ttrt.errors import Error
from ttrt.formats.flatbuffers.schema import Record, Scalar, Table, Type, Union, Vector
from ttrt.formats.mlir.printer import op_text
from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.lifting import field_defaults, holds_tensors, own_fields, wraps_one_value
from ttrt.formats.ttnn.tensor_records import WIRE_NAMES, memory_config_record, tensor_ref_record
from ttrt.ir.program import Op
from ttrt.ir.types import MeshShape, TensorRef


def with_defaults(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """The fields of the op `name` in slot order, as loading would give them."""
    table, _ = catalog.op_tables()[name]
    known, defaults = own_fields(table), field_defaults(table)
    if unknown := given.keys() - known.keys():
        raise Error(f"it has no field {min(unknown)!r}, only {', '.join(known)}")
    fields = {field: given.get(field, defaults.get(field)) for field in known}
    for field, value in fields.items():
        if isinstance(value, tuple | list):
            are_tensors = isinstance(known[field], Vector) and holds_tensors(known[field])
            fields[field] = tuple(value) if are_tensors else list(value)
    return fields


class Lowerer:
    def __init__(self, mesh_shape: MeshShape, program_names: Sequence[str]) -> None:
        self._mesh_shape = mesh_shape
        self._program_names = program_names
        self._tensors: dict[int, Record] = {}

    def tensor(self, ref: TensorRef) -> Record:
        if ref.id not in self._tensors:
            self._tensors[ref.id] = tensor_ref_record(ref, self._mesh_shape)
        return self._tensors[ref.id]

    def operations(self, ops: Sequence[Op], inputs: Sequence[TensorRef]) -> list[Record]:
        names = {ref.id: f"%arg{position}" for position, ref in enumerate(inputs)}
        operations = []
        for op in ops:
            table, variant = catalog.op_tables()[op.name]
            fields = op.fields | _result_type_fields(op)
            body = self._table(table, fields) | self._results(table, op)
            operations.append(
                {
                    "type_type": table.name,
                    "type": body | ({"type": variant} if variant else {}),
                    "debug_info": op_text(op, names, self._program_names),
                    "loc_info": op.location,
                }
            )
        return operations

    def _results(self, table: Table, op: Op) -> Record:
        record: Record = {}
        remaining = list(map(self.tensor, op.results))
        for name, (_, type, _) in table.fields.items():
            if catalog.is_result(table.name, name) and isinstance(type, Vector):
                record[name], remaining = remaining, []
            elif catalog.is_result(table.name, name) and holds_tensors(type) and remaining:
                record[name] = remaining.pop(0)
        return record

    def _table(self, table: Table, fields: dict[str, Any]) -> Record:
        record: Record = {}
        for name, (_, type, _) in table.fields.items():
            value = fields.get(catalog.FIELD_ALIASES.get(name, name))
            if isinstance(type, Union):
                record |= self._union(name, type, fields)
            elif isinstance(value, TensorRef):
                record[name] = self.tensor(value)
            elif isinstance(value, tuple) and holds_tensors(type):
                record[name] = list(map(self.tensor, value))
            elif name == "device" and fields.get("on_device"):
                record[name] = {"global_id": 0}
            elif value is not None and not catalog.is_result(table.name, name):
                record[name] = value
        return record

    def _union(self, name: str, union: Union, fields: dict[str, Any]) -> Record:
        """The member that the given values fit, as the inverse of lifting."""
        value = fields.get(name)
        # An integer must not become a float32, so members that hold one are tried first.
        for tag, member in sorted(union.members.items(), key=lambda item: item[0] != "I32"):
            if name in catalog.SPREAD_FIELDS:
                given = {key: fields.get(key) for key in own_fields(member)}
            elif wraps_one_value(union):
                given = dict.fromkeys(member.fields, value)
            elif value is not None and value.keys() <= member.fields.keys():
                return {f"{name}_type": tag, name: value}
            else:
                continue
            if all(_fits(given[key], type) for key, type in own_fields(member).items()):
                return {f"{name}_type": tag, name: self._table(member, given)}
        if value is not None:
            raise Error(f"{name} cannot be {value!r}")
        return {}


def _fits(value: Any, type: Type) -> bool:
    if isinstance(type, Union):
        return any(_fits(value, f.type) for m in type.members.values() for f in m.fields.values())
    if isinstance(type, Scalar):
        return isinstance(value, float | int if type.code in "fd" else int)
    return isinstance(value, TensorRef if holds_tensors(type) else list)


def _result_type_fields(op: Op) -> dict[str, Any]:
    """The fields in which a table repeats its result's type."""
    if len(op.results) != 1:
        return {}
    type = op.results[0].type
    dtype = WIRE_NAMES[type.dtype]
    return {
        "dtype": dtype,
        "output_dtype": op.fields.get("output_dtype") or dtype,
        "layout": WIRE_NAMES[type.layout],
        "memory_config": memory_config_record(type.memory),
        "on_device": type.on_device,
    }
