"""Write any `Binary` as a `.ttnn` file, in our schema or a compiler's."""

from typing import Any

from ttrt.errors import Error, UnsupportedError, located
from ttrt.formats.binaries.lowering import program_record
from ttrt.formats.flatbuffers.reader import Reader
from ttrt.formats.flatbuffers.schema import Record, Schema, Table, Type, Union, Vector
from ttrt.formats.flatbuffers.writer import encode
from ttrt.formats.ttnn.schemas import SCHEMA_HASH, binary_schema
from ttrt.ir.fields import RESULT_TYPE_FIELDS, TUNING_FIELDS
from ttrt.ir.program import Binary

# What a program runs the same without.
_OPTIONAL_FIELDS = TUNING_FIELDS | RESULT_TYPE_FIELDS | {"interface", "program_hash", "memcfg"}
_DESCRIPTIVE_TABLES = ("ChipDesc", "TensorDesc")


def to_record(binary: Binary) -> Record:
    """The decoded file that it was loaded from, or else its programs in our schema's tables.

    An op that ttrt could not read has its text, and no body.
    """
    if binary.record:
        return binary.record
    # Decoding gives every field its default, as in a record from a file.
    schema = binary_schema()
    return Reader(encode(schema, _lowered(binary))).root(schema.root)


def to_bytes(binary: Binary, schema: Schema | None = None) -> bytes:
    """The flatbuffer that it was loaded from, or else a new one.

    With `schema`, it is always a new one, for the runtime of that schema's compiler.
    """
    if schema is None and binary.record:
        return bytes(binary.data)
    root = _lowered(binary)
    require_bodies(binary, root)
    if schema is None:
        return encode_as_ours(root)
    if root["schema_hash"] == SCHEMA_HASH:
        root["schema_hash"] = "unknown"
    with located("the schema cannot hold the program"):
        return encode(schema, _fitted(root, binary_schema().root, schema.root))


def require_bodies(binary: Binary, root: Record) -> None:
    """A file that left out a part of its program would be a wrong one."""
    for program, record in zip(binary.programs, root["programs"], strict=True):
        for op, operation in zip(program.ops, record["operations"] or (), strict=True):
            if operation["type"] is None:
                raise UnsupportedError(f"{op} cannot be written: {op.unsupported}")


def encode_as_ours(root: Record) -> bytes:
    return encode(binary_schema(), root | {"schema_hash": SCHEMA_HASH})


def _lowered(binary: Binary) -> Record:
    names = [program.name for program in binary.programs]
    # The text of a program that was put together from others would name the wrong tensors.
    keeps_text = bool(binary.data)
    return {
        "version": binary.compiler.get("version") or {"major": 0, "minor": 0, "patch": 0},
        "schema_hash": binary.compiler.get("schema_hash") or SCHEMA_HASH,
        "ttmlir_git_hash": binary.compiler.get("ttmlir_git_hash") or "unknown",
        "system_desc": binary.system,
        "mlir": {"name": "ttnn", "source": binary.source},
        "programs": [
            program_record(each, names, keeps_text=keeps_text) for each in binary.programs
        ],
    }


def _fitted(value: Any, ours: Type, theirs: Type) -> Any:
    """`value` without the fields that their schema lacks, if the program can do without them."""
    if isinstance(ours, Vector) and isinstance(theirs, Vector) and isinstance(value, list):
        return [_fitted(item, ours.element, theirs.element) for item in value]
    if not (isinstance(ours, Table) and isinstance(theirs, Table) and isinstance(value, dict)):
        return value
    fitted = {}
    for name, item in value.items():
        if name not in theirs.fields:
            _require_dispensable(ours, name, item)
            continue
        own, other = ours.fields[name].type, theirs.fields[name].type
        if isinstance(own, Union) and isinstance(other, Union) and item is not None:
            if (tag := value[f"{name}_type"]) not in other.members:
                raise Error(f"it has no {tag}")
            own, other = own.members[tag], other.members[tag]
        fitted[name] = _fitted(item, own, other)
    return fitted


def _require_dispensable(table: Table, name: str, value: Any) -> None:
    is_optional = name in _OPTIONAL_FIELDS or table.name in _DESCRIPTIVE_TABLES
    if not is_optional and value not in (None, [], table.fields[name].default):
        raise Error(f"its {table.name} has no field {name}")
