"""Lower programs into the tables of our schema. Lifting reads them back as they were."""

from collections.abc import Sequence
from typing import Any

from ttrt.errors import Error, located
from ttrt.formats.flatbuffers.schema import Record, Table, Union, Vector
from ttrt.formats.mlir.printer import op_text
from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.tensor_records import tensor_ref_record
from ttrt.ir.program import Op, Program, Sharding
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TensorRef


def program_record(program: Program, names: Sequence[str], *, keeps_text: bool) -> Record:
    """`names` are those of the binary's programs. Each op's text is printed anew, unless kept."""
    lowerer = _Lowerer(program)
    arguments = {ref.id: f"%arg{position}" for position, ref in enumerate(program.inputs)}
    operations = []
    for op in program.ops:
        with located(op):
            body = lowerer.body(op)
            text = op.text if keeps_text or not is_writable(op) else op_text(op, arguments, names)
        operations.append(body | {"debug_info": text, "loc_info": op.location})
    return {
        "name": program.name,
        "private": program.private,
        "mesh_shape": dict(zip("yx", program.mesh_shape, strict=True)),
        "inputs": list(map(lowerer.tensor, program.inputs)),
        "semaphore_inputs": [{"global_id": id} for id in program.semaphores],
        "outputs": list(map(lowerer.tensor, program.outputs)),
        "operations": operations,
        "dylibs": [{"dylib_id": id, "raw_file": code} for id, code in program.libraries.items()],
        "debug_info": program.debug_info,
        "interface": _interface(program),
    }


def _interface(program: Program) -> Record | None:
    if not any((*program.input_names, *program.input_shardings, *program.output_shardings)):
        return None
    return {
        "input_names": [name or "" for name in program.input_names],
        "input_shardings": list(map(_sharding, program.input_shardings)),
        "output_shardings": list(map(_sharding, program.output_shardings)),
    }


def _sharding(sharding: Sharding | None) -> Record:
    return {"dims": [-1 if dim is None else dim for dim in sharding or ()]}


def is_writable(op: Op) -> bool:
    """An op that ttrt refuses by name keeps its fields, if they were read at all."""
    is_whole = not op.unsupported or (bool(op.fields) and op.unsupported == spec_of(op).refusal)
    return is_whole and op.name in catalog.op_tables()


class _Lowerer:
    def __init__(self, program: Program) -> None:
        self._mesh_shape = program.mesh_shape
        self._tensors: dict[TensorRef, Record] = {}

    def tensor(self, ref: TensorRef) -> Record:
        if ref not in self._tensors:
            self._tensors[ref] = tensor_ref_record(ref, self._mesh_shape)
        return self._tensors[ref]

    def body(self, op: Op) -> Record:
        if not is_writable(op):
            return catalog.NO_BODY
        table, variant = catalog.op_tables()[op.name]
        body = self._table(table, op.fields, variant) | self._results(table, op)
        return {"type_type": table.name, "type": body | ({"type": variant} if variant else {})}

    def _results(self, table: Table, op: Op) -> Record:
        record: Record = {}
        remaining = list(map(self.tensor, op.results))
        for name, (_, type, _) in table.fields.items():
            if not catalog.is_result(table.name, name):
                continue
            if isinstance(type, Vector):
                record[name], remaining = remaining, []
            elif not catalog.holds_tensors(type):
                record[name] = {"global_id": next(iter(op.handles), 0)}
            elif remaining:
                record[name] = remaining.pop(0)
        return record

    def _table(self, table: Table, fields: dict[str, Any], variant: str | None = None) -> Record:
        record: Record = {}
        for name, (_, type, _) in table.fields.items():
            value = fields.get(catalog.FIELD_ALIASES.get(name, name))
            if isinstance(type, Union) and name in catalog.SPREAD_FIELDS:
                if member := catalog.spread_member(type, variant):
                    record |= {f"{name}_type": member.name, name: self._table(member, fields)}
            elif value is None or catalog.is_result(table.name, name):
                continue
            elif isinstance(type, Union):
                record |= self._union(name, type, value)
            elif isinstance(value, TensorRef):
                record[name] = self.tensor(value)
            elif isinstance(value, tuple) and catalog.holds_tensors(type):
                record[name] = list(map(self.tensor, value))
            else:
                record[name] = value
        return record

    def _union(self, name: str, union: Union, value: Any) -> Record:
        """The member that `value` fits."""
        if catalog.wraps_one_value(union):
            wrapped = {tag: next(iter(m.fields.items())) for tag, m in union.members.items()}
            fitting = [
                tag for tag, (_, field) in wrapped.items() if catalog.holds(field.type, value)
            ]
            if fitting:  # An integer must not become a float32.
                tag = min(fitting, key=lambda tag: catalog.is_float(wrapped[tag][1].type))
                inner = self._table(union.members[tag], {wrapped[tag][0]: value})
                return {f"{name}_type": tag, name: inner}
        elif isinstance(value, dict) and (kind := catalog.member_for(union, value)):
            return {f"{name}_type": kind, name: value}
        raise Error(f"{name} cannot be {value!r:.200}")
