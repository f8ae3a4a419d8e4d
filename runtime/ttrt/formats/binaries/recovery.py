"""Read the tables of a binary whose schema is unknown, without ever misreading them.

Op numbers change with almost every compiler release, and tables seldom do. So each op is named by
its debug text and decoded with our table of that name. The two must then give the same op.
"""

import math
import re
from collections.abc import Sequence
from functools import cache
from itertools import compress, zip_longest
from typing import Any, NamedTuple

from ttrt.errors import Error, abridged
from ttrt.formats.binaries.lifting import Lifter, blank_ops, program_name
from ttrt.formats.flatbuffers.reader import Reader
from ttrt.formats.flatbuffers.schema import Record, Table
from ttrt.formats.mlir.ops import OpReader, op_name
from ttrt.formats.mlir.parser import parse_operation
from ttrt.formats.mlir.source import Document, ParsedDump
from ttrt.formats.mlir.syntax import Operation
from ttrt.formats.mlir.types import TypeReader
from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.schemas import binary_schema
from ttrt.ir.fields import RESULT_TYPE_FIELDS
from ttrt.ir.program import Op, Program
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TensorRef

_USUAL_START = re.compile(r'(?:(%\w++) = )?("[\w.]++")\((%\w++(?:, %\w++)*+)?\)')


class Statement(NamedTuple):
    """What an op's text says. Ops that differ only in their values and location share `op`."""

    op: Op
    operands: Sequence[str]
    results: Sequence[str]
    """The names of the tensors. Results that nothing uses may have none."""


class Witness:
    """Holds ops to their debug text. `program_names` are those of the whole binary."""

    def __init__(self, program_names: Sequence[str]) -> None:
        indices = {name: index for index, name in enumerate(program_names)}
        self._reader = OpReader(indices, TypeReader(), skips_elided=True)
        self._source = ParsedDump(Document(""))
        self._forms: dict[object, tuple[Op, list[bool], list[bool]]] = {}
        """Layers repeat, so each form of an op is read once. The lists mark its tensors."""
        self._ids: dict[str, int] = {}  # Of the binary's tensors, by their stated names.

    def begin(self, input_ids: Sequence[int]) -> None:
        """Start on a program."""
        self._ids = {f"%arg{position}": id for position, id in enumerate(input_ids)}

    def stated(self, text: str) -> Statement:
        if not text:
            raise Error("it has no debug text to identify it by")
        key, end = None, text.rfind(" loc(")
        if start := _USUAL_START.match(text):
            operands = start[3].split(", ") if start[3] else []
            results = [start[1]] if start[1] else []
            key = start[2], len(operands), len(results), text[start.end() : end]
        if not (form := self._forms.get(key)):
            try:
                operation = parse_operation(text, self._source)
            except Error as error:
                raise error.within("its debug text is not an MLIR op") from None
            form, operands, results = self._form(operation), operation.operands, operation.results
            if key and text[end:] == f" loc({operation.location_text})":
                self._forms[key] = form
        return Statement(form[0], [*compress(operands, form[1])], [*compress(results, form[2])])

    def _form(self, operation: Operation) -> tuple[Op, list[bool], list[bool]]:
        op = Op(op_name(operation), "", 0, "", "")
        if operation.custom is not None:
            op.unsupported = spec_of(op).refusal or "ttrt does not know this form of the op"
            return op, [], []
        operands = list(map(self._reader.new_value, operation.operand_types))
        results = self._reader.read(op, operation, operands)
        taken, made = ([isinstance(x, TensorRef) for x in each] for each in (operands, results))
        return op, taken, made

    def require_same(self, op: Op, statement: Statement) -> None:
        stated = statement.op
        if op.name != stated.name:
            raise Error(f"it is {abridged(stated.name, 60)} by its text")
        for role, refs, said, names in (
            ("operand", op.operands, stated.operands, statement.operands),
            ("result", op.results, stated.results, statement.results),
        ):
            if len(refs) != len(said):
                raise Error(f"it has {len(refs)} {role}s, but its text has {len(said)}")
            for index, (ref, other, name) in enumerate(zip_longest(refs, said, names)):
                if (
                    name and self._ids.setdefault(name, ref.id) != ref.id
                ) or ref.type != other.type:
                    name = name or role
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


@cache
def _with_activations(table: Table) -> Table:
    """The compilers that fuse activations around an op put them before its result."""
    names = sorted(table.fields, key=lambda name: (name == "out", table.fields[name].slot))
    slots = sorted(field.slot for field in table.fields.values())
    moved = {
        name: table.fields[name]._replace(slot=x) for name, x in zip(names, slots, strict=True)
    }
    return Table(table.name, moved)


def _recover_op(
    op: Op, pointer: int | None, reader: Reader, lifter: Lifter, witness: Witness
) -> Record:
    """Fill in `op`, and return its body as our schema has it."""
    stated = witness.stated(op.text)
    op.name, op.unsupported = stated.op.name, stated.op.unsupported
    if op.unsupported:
        return catalog.NO_BODY
    if pointer is None or op.name not in catalog.op_tables():
        raise Error("it has no table that ttrt knows")
    table, variant = catalog.op_tables()[op.name]
    # Variants are renumbered like ops.
    as_written = _with_activations(table) if "_b_activations = " in op.text else table
    body = reader.table(as_written, pointer) | ({"type": variant} if variant else {})
    lifter.fill(op, table, body)
    witness.require_same(op, stated)
    return {"type_type": table.name, "type": body}
