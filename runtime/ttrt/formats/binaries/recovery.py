"""Read the tables of a binary whose schema is unknown, without ever misreading them.

Op numbers change with almost every compiler release, and tables seldom do. So each op is named by
its debug text and decoded with our table of that name. The two must then give the same op.
"""

import math
from collections.abc import Sequence
from typing import Any

from ttrt.errors import Error, abridged
from ttrt.formats.binaries.lifting import Lifter, blank_ops, program_name
from ttrt.formats.flatbuffers.reader import Reader
from ttrt.formats.flatbuffers.schema import Record
from ttrt.formats.mlir.ops import OpReader, Value, op_name
from ttrt.formats.mlir.parser import parse_operation
from ttrt.formats.mlir.source import Document, ParsedDump
from ttrt.formats.mlir.types import TypeReader
from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.schemas import binary_schema
from ttrt.ir.fields import RESULT_TYPE_FIELDS
from ttrt.ir.program import Op, Program
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TensorRef


class Witness:
    """Holds ops to their debug text. `program_names` are those of the whole binary."""

    def __init__(self, program_names: Sequence[str]) -> None:
        indices = {name: index for index, name in enumerate(program_names)}
        self._reader = OpReader(indices, TypeReader(), skips_elided=True)
        self._source = ParsedDump(Document(""))
        self._values: dict[str, Value] = {}
        self._names: dict[int, str] = {}  # Of the stated tensors, by their ids.
        self._ids: dict[str, int] = {}  # Of the binary's tensors, by their stated names.

    def begin(self, input_ids: Sequence[int]) -> None:
        """Start on a program."""
        self._values, self._names = {}, {}
        self._ids = {f"%arg{position}": id for position, id in enumerate(input_ids)}

    def stated(self, text: str) -> Op:
        """The op that `text` states."""
        if not text:
            raise Error("it has no debug text to identify it by")
        try:
            operation = parse_operation(text, self._source)
        except Error as error:
            raise error.within("its debug text is not an MLIR op") from None
        op = Op(op_name(operation), "", 0, "", text)
        if operation.custom is not None:
            op.unsupported = spec_of(op).refusal or "ttrt does not know this form of the op"
            return op
        typed = zip(operation.operands, operation.operand_types, strict=True)
        results = self._reader.read(op, operation, [self._value(*operand) for operand in typed])
        for name, value in zip(operation.results, results, strict=False):
            self._values[name], self._names[value.id] = value, name
        return op

    def _value(self, name: str, type: Any) -> Value:
        value = self._values[name] = self._reader.new_value(type)
        self._names[value.id] = name
        return value

    def require_same(self, op: Op, stated: Op) -> None:
        if op.name != stated.name:
            raise Error(f"it is {abridged(stated.name, 60)} by its text")
        for role, refs, said in (
            ("operand", op.operands, stated.operands),
            ("result", op.results, stated.results),
        ):
            if len(refs) != len(said):
                raise Error(f"it has {len(refs)} {role}s, but its text has {len(said)}")
            for index, (ref, other) in enumerate(zip(refs, said, strict=True)):
                name = self._names.get(other.id, str(other))
                if self._ids.setdefault(name, ref.id) != ref.id or ref.type != other.type:
                    raise Error(f"its {role} {index}, {ref.type}, is not the {name} of its text")
        # The verifier holds an op's own dtype and layout to its result.
        unstated = catalog.UNSTATED_FIELDS
        if not spec_of(op).describes_next_op:
            unstated |= RESULT_TYPE_FIELDS
        for name, value in stated.fields.items():
            is_elided = op.name == "constant" and name == "input" and value is None
            if name in unstated or is_elided or same_value(op.fields.get(name), value):
                continue
            held, said_value = (abridged(repr(v), 80) for v in (op.fields.get(name), value))
            raise Error(f"its {name} reads as {held}, but its text says {said_value}")


def same_value(held: Any, stated: Any) -> bool:
    """Whether two values of a field agree. Operands are compared elsewhere."""
    if held == stated:
        return True
    if isinstance(held, TensorRef | tuple) and isinstance(stated, TensorRef | tuple):
        return True
    if isinstance(held, dict) and isinstance(stated, dict):
        return all(same_value(held.get(key), stated.get(key)) for key in held | stated)
    if isinstance(held, list) and isinstance(stated, list):
        return len(held) == len(stated) and all(map(same_value, held, stated))
    if isinstance(held, float) and isinstance(stated, float):
        return math.isnan(held) and math.isnan(stated)
    return held in (None, [], ()) and stated in (None, [], ())


def recover(reader: Reader, root: Record) -> tuple[list[Program], Record]:
    """The programs of `root`, which `reader` read with its ops deferred, and `root` completed.

    An op that ttrt cannot read from its text stays undecoded, and is marked as unsupported.
    """
    records: list[Record] = root["programs"]
    witness = Witness([program_name(index, record) for index, record in enumerate(records)])
    lifter, programs, completed = Lifter(binary_schema()), [], []
    for index, record in enumerate(records):
        witness.begin([ref["global_id"] for ref in record["inputs"] or ()])
        ops, operations = blank_ops(index, record), []
        for op, operation in zip(ops, record["operations"] or (), strict=True):
            try:
                body = _recover_op(op, operation["type"], reader, lifter, witness)
            except Error as error:
                error.within(repr(op))
                raise
            operations.append(operation | body)
        completed.append(record | {"operations": operations})
        programs.append(lifter.program(index, record, ops))
    return programs, root | {"programs": completed}


def _recover_op(
    op: Op, pointer: int | None, reader: Reader, lifter: Lifter, witness: Witness
) -> Record:
    """Fill in `op`, and return its body as our schema has it."""
    stated = witness.stated(op.text)
    op.name, op.unsupported = stated.name, stated.unsupported
    if op.unsupported:
        return catalog.NO_BODY
    if pointer is None or op.name not in catalog.op_tables():
        raise Error("it has no table that ttrt knows")
    table, variant = catalog.op_tables()[op.name]
    # Variants are renumbered like ops.
    body = reader.table(table, pointer) | ({"type": variant} if variant else {})
    lifter.fill(op, table, body)
    witness.require_same(op, stated)
    return {"type_type": table.name, "type": body}
