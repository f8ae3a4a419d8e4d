"""Write any `Binary` as a `.ttnn` file, in our schema or a compiler's."""

from typing import Any

from ttrt.errors import Error, UnsupportedError, located
from ttrt.formats.binaries.lowering import program_record
from ttrt.formats.binaries.reading import read_binary
from ttrt.formats.binaries.recovery import same_value
from ttrt.formats.flatbuffers.reader import Reader
from ttrt.formats.flatbuffers.schema import Record, Schema, Table, Type, Union, Vector
from ttrt.formats.flatbuffers.writer import encode
from ttrt.formats.mlir.stages import TTIR, TTNN
from ttrt.formats.ttnn.schemas import SCHEMA_HASH, UPSTREAM_COMMIT, binary_schema
from ttrt.ir.fields import RESULT_TYPE_FIELDS, TUNING_FIELDS
from ttrt.ir.program import Binary

# What a program computes the same without.
_DISPENSABLE_FIELDS = TUNING_FIELDS | RESULT_TYPE_FIELDS | {"program_hash"}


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
    if binary.stage != TTNN and (schema or binary.stage != TTIR):
        raise UnsupportedError(f"it is {binary.stage}, and must be compiled to become a binary")
    root = _lowered(binary)
    require_bodies(binary, root)
    if schema is None:
        return encode_as_ours(root)
    # Either mark would have the file read with our schema.
    if root["schema_hash"] == SCHEMA_HASH:
        root["schema_hash"] = "unknown"
    if root["ttmlir_git_hash"].startswith(UPSTREAM_COMMIT):
        root["ttmlir_git_hash"] = "unknown"
    with located("the schema cannot hold the program"):
        data = encode(schema, _fitted(root, schema.root))
        _require_same_ops(binary, read_binary(binary.name, bytearray(data), schema))
    return data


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
    keeps_text = bool(binary.data) or binary.stage == TTIR
    return {
        "version": binary.compiler.get("version") or {"major": 0, "minor": 0, "patch": 0},
        "schema_hash": binary.compiler.get("schema_hash") or SCHEMA_HASH,
        "ttmlir_git_hash": binary.compiler.get("ttmlir_git_hash") or "unknown",
        "system_desc": binary.system,
        "mlir": {"name": binary.stage.lower(), "source": binary.source},
        "programs": [
            program_record(each, names, keeps_text=keeps_text) for each in binary.programs
        ],
    }


def _fitted(value: Any, type: Type) -> Any:
    """`value` without the fields that `type` lacks."""
    if isinstance(type, Vector) and isinstance(value, list):
        return [_fitted(item, type.element) for item in value]
    if not (isinstance(type, Table) and isinstance(value, dict)):
        return value
    fitted = {}
    for name in (name for name in value if name in type.fields):
        kind = type.fields[name].type
        if isinstance(kind, Union) and value[name] is not None:
            if (tag := value[f"{name}_type"]) not in kind.members:
                raise Error(f"it has no {tag}")
            kind = kind.members[tag]
        fitted[name] = _fitted(value[name], kind)
    return fitted


def _require_same_ops(binary: Binary, written: Binary) -> None:
    """Another schema may lack a field, or have assumed another value before it had one."""
    for program, other in zip(binary.programs, written.programs, strict=True):
        for op, read in zip(program.ops, other.ops, strict=True):
            if read.unsupported != op.unsupported or len(read.operands) != len(op.operands):
                raise Error(f"its table for {op} is of another form")
            for name in sorted(op.fields.keys() - _DISPENSABLE_FIELDS):
                if not same_value(read.fields.get(name), op.fields[name]):
                    raise Error(f"{op} would lose its {name}")
