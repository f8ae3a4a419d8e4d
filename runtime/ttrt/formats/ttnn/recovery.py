"""Read a binary whose schema is unknown, without ever misreading it.

Op numbers change with almost every compiler release, and tables rarely do. So each op is named by
its MLIR text and decoded with our table of that name. What was decoded must agree with the text.
"""

import math
from functools import cache
from typing import Any

from ttrt.errors import Error, abridged
from ttrt.formats.flatbuffers.reader import Reader
from ttrt.formats.flatbuffers.schema import Record, Table
from ttrt.formats.mlir.op_text import (
    CALLEE_ATTRIBUTES,
    ELEMENT_TYPES,
    OpText,
    StatedType,
    parse_op,
    stated_name,
)
from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.lifting import Lifter, blank_ops, own_fields, program_name
from ttrt.formats.ttnn.schemas import binary_schema
from ttrt.ir.fields import ACTIVATION_FIELDS, DTYPES, TUNING_FIELDS
from ttrt.ir.program import Op, Program
from ttrt.ir.types import TensorRef

_RENAMED_ATTRIBUTES = {"mesh_shape": "mesh", "mesh_offset": "offset"}
# The keys of a nested configuration that bear on values. The others steer the hardware.
_MEANINGFUL_KEYS = (
    *("activation", "fused_activation", "op_type", "params", "weights_dtype"),
    *("placements", "type", "dim", "dims", "mesh_shape_override"),
    *("constant", "input_index"),
)
# Attributes of later compilers, with the values at which they change nothing.
_NEUTRAL = {("avg_pool2d", "divisor_override"): 0, ("conv3d", "dilation"): [1, 1, 1]}
_REDUCE_TYPES = ("sum", "mean", "max", "min", "std", "var", "prod", "invalid")
_NO_BODY: Record = {"type_type": "NONE", "type": None}


class Recovery:
    """Recovers the programs of `root`, which `reader` read with its ops deferred.

    `advice` says how to read the binary exactly instead.
    """

    def __init__(self, reader: Reader, root: Record, advice: str) -> None:
        self._reader, self._advice = reader, advice
        self._lifter = Lifter(binary_schema())
        self._records: list[Record] = root["programs"]
        self._names = [program_name(index, record) for index, record in enumerate(self._records)]

    def programs(self) -> list[Program]:
        return [self._program(index, record) for index, record in enumerate(self._records)]

    def _program(self, index: int, record: Record) -> Program:
        ops = blank_ops(index, record)
        ids = {f"%arg{n}": ref["global_id"] for n, ref in enumerate(record["inputs"] or ())}
        operations = []
        for op, operation in zip(ops, record["operations"] or (), strict=True):
            try:
                operations.append({**operation, **self._recover(op, operation["type"], ids)})
            except Error as error:
                error.within(repr(op))
                raise
        return self._lifter.program(index, {**record, "operations": operations}, ops)

    def _recover(self, op: Op, pointer: int | None, ids: dict[str, int]) -> Record:
        """Fill in `op`, and return its body as our schema has it."""
        name = stated_name(op.text)
        if name is None or pointer is None:
            raise Error("it has no debug text to identify it by")
        op.name = name
        if name not in catalog.op_tables() or name in catalog.UNSUPPORTED:
            unknown = f"ttrt does not know this op (if tt-mlir has retired it, {self._advice})"
            op.unsupported = catalog.UNSUPPORTED.get(name, unknown)
            return _NO_BODY

        text = parse_op(op.text)
        table, variant = catalog.op_tables()[name]
        if "activations" in table.fields:
            table = _binary_op_table(table, "activations" in text.attributes)
        body = self._reader.table(table, pointer)
        body = body | _stated_enums(body, text, variant)
        self._lifter.fill(op, table, body)
        _check_tensors(op, text, ids)
        self._check_callees(op, text)
        _check_attributes(op, text, table)
        # A body that lacks an attribute must not be written out as if it were whole.
        return _NO_BODY if op.unsupported else {"type_type": table.name, "type": body}

    def _check_callees(self, op: Op, text: OpText) -> None:
        stated = {field: text.attributes.get(name) for name, field in CALLEE_ATTRIBUTES.items()}
        stated |= {"program_id": text.callee, "program_idx": text.callee}
        for field in stated.keys() & op.fields.keys():
            names = [str(symbol).removeprefix("@") for symbol in _as_list(stated[field])]
            indices = _as_list(op.fields[field])
            if [self._names[i : i + 1] for i in indices] != [[name] for name in names]:
                called = abridged(", ".join(names)) or "nothing"
                raise Error(f"its {field} is {op.fields[field]}, but its text calls {called}")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


@cache
def _binary_op_table(ours: Table, has_activations: bool) -> Table:
    """Compilers that have the activations put them before `out`, where we have them after it."""
    fields = {n: field for n, field in ours.fields.items() if n not in ACTIVATION_FIELDS}
    if has_activations:
        first = fields.pop("out").slot
        for slot, name in enumerate((*ACTIVATION_FIELDS, "out"), start=first):
            fields[name] = ours.fields[name]._replace(slot=slot)
    return Table(ours.name, fields)


def _stated_enums(body: Record, text: OpText, variant: str | None) -> Record:
    """Enums get renumbered too, so the functions that an op applies are taken from its text."""
    named: Record = {"type": variant} if variant else {}
    if "scatter_reduce_type" in body.keys() - text.attributes.keys():
        named["scatter_reduce_type"] = "Invalid"  # It is older than reductions.
    for name in body.keys() & ACTIVATION_FIELDS:
        stated, decoded = text.attributes.get(name), body[name] or []
        if isinstance(stated, list) and len(stated) == len(decoded):
            named[name] = [
                entry | {"op_type": _activation_name(said)} if isinstance(said, dict) else entry
                for said, entry in zip(stated, decoded, strict=True)
            ]
    return named


def _activation_name(stated: dict[str, Any]) -> str:
    return "".join(word.capitalize() for word in str(stated.get("op_type")).split("_"))


def _check_tensors(op: Op, text: OpText, ids: dict[str, int]) -> None:
    """The op must use the tensors that its text names, in order, at the types it states."""
    operands = text.operands
    if op.name.endswith("quantize"):  # Scales and zero points of one value become attributes.
        operands = operands[:1] if len(op.operands) == 1 else operands
    for role, refs, stated in (
        ("operand", op.operands, operands),
        ("result", op.results, text.results),
    ):
        if len(refs) != len(stated):
            raise Error(f"it has {len(refs)} {role}s, but its text has {len(stated)}")
        for index, (ref, (name, type)) in enumerate(zip(refs, stated, strict=True)):
            if ids.setdefault(name, ref.id) != ref.id or not _has_type(ref, type):
                raise Error(f"its {role} {index}, {ref.type}, is not the {name} of its text")


def _has_type(ref: TensorRef, stated: StatedType) -> bool:
    return (
        stated.shape == ref.shape
        and stated.dtype in (None, ref.dtype)
        and stated.layout in (None, ref.type.layout)
        and stated.on_device in (None, ref.type.on_device)
    )


def _check_attributes(op: Op, text: OpText, table: Table) -> None:
    for spelling, stated in text.attributes.items():
        name = catalog.snake_case(_RENAMED_ATTRIBUTES.get(spelling, spelling))
        if name in TUNING_FIELDS or name in CALLEE_ATTRIBUTES or "." in name:
            continue
        if name == "operand_segment_sizes":
            _check_segments(op, stated, table)
        elif name in op.fields:
            if not _agrees(stated, op.fields[name]):
                decoded = abridged(repr(op.fields[name]), 80)
                raise Error(f"its {name} reads as {decoded}, but its text says {stated!r:.80}")
        elif stated != _NEUTRAL.get((op.name, name), []) and (op.name, name) != (
            "constant",
            "value",
        ):
            op.unsupported = f"ttrt does not know its attribute {abridged(spelling)}"


def _check_segments(op: Op, sizes: Any, table: Table) -> None:
    """Optional operands must be present exactly where the text has them."""
    present = [
        int(op.fields.get(name) is not None)
        for name, type in own_fields(table).items()
        if isinstance(type, Table) and type.name == "TensorRef"
    ]
    if sum(present) == len(op.operands) and isinstance(sizes, list):
        shared = min(len(present), len(sizes))
        if present[:shared] != sizes[:shared]:
            raise Error("its optional operands are not those of its text")


def _agrees(stated: Any, decoded: Any) -> bool:
    if stated in (None, []) or decoded in (None, []):
        # An absent flag is false, but an absent dimension or axis is not dimension 0.
        return all(value in (None, []) or value is False for value in (stated, decoded))
    if isinstance(decoded, dict):
        if stated == "replicate":  # A placement may leave out its dimension.
            return bool(decoded.get("type") == "Replicate")
        if isinstance(stated, dict):
            return all(_agrees(stated.get(key), decoded.get(key)) for key in _MEANINGFUL_KEYS)
        return _agrees(stated, [value for value in decoded.values() if value is not None])
    if isinstance(decoded, list):
        items = _as_list(stated)
        return len(items) == len(decoded) and all(map(_agrees, items, decoded))
    if isinstance(stated, str):
        if isinstance(decoded, int):
            return _REDUCE_TYPES[decoded : decoded + 1] == (stated,)
        if not isinstance(decoded, str):
            return False
        if stated in ELEMENT_TYPES and decoded in DTYPES:
            return ELEMENT_TYPES[stated] is DTYPES[decoded]
        return stated.replace("_", "").lower() == decoded.replace("_", "").lower()
    if not isinstance(stated, int | float) or not isinstance(decoded, int | float):
        return False
    if isinstance(stated, int) and isinstance(decoded, int):
        return (stated - decoded) % 2**32 == 0  # The text and the table may differ in sign.
    both_nan = math.isnan(stated) and math.isnan(decoded)
    return both_nan or math.isclose(stated, decoded, rel_tol=1e-6, abs_tol=1e-44)
