"""Turn a parsed attribute into the value that a flatbuffer's field of some type would hold."""

import reprlib
import struct
from functools import cache
from typing import Any

from ttrt.errors import Error, UnsupportedError
from ttrt.formats.flatbuffers.schema import (
    Record,
    Scalar,
    String,
    Struct,
    Table,
    Type,
    Union,
    Vector,
)
from ttrt.formats.mlir.values import Attribute
from ttrt.formats.ttnn import catalog

DATA_TYPES = {
    **{"f32": "Float32", "f16": "Float16", "bf16": "BFloat16", "si32": "Int32"},
    **{f"ui{bits}": f"UInt{bits}" for bits in (8, 16, 32)},
    **{f"bfp_bf{bits}": f"BFP_BFloat{bits}" for bits in (2, 4, 8)},
    **{f"bfp_f{bits}": f"BFP_Float{bits}" for bits in (2, 4, 8)},
}
"""The schema's name for each element type."""

# The compiler also spells them like this, and stores the types that a device lacks in these.
_OTHER_DATA_TYPES = {
    **{f"u{bits}": f"UInt{bits}" for bits in (8, 16, 32)},
    **{f"{sign}{bits}": f"UInt{bits}" for sign in ("i", "si") for bits in (8, 16)},
    **{"i32": "Int32", "i64": "Int32", "si64": "Int32", "ui64": "UInt32", "f64": "Float32"},
    "i1": "Bool",
}
# Enums that the schema stores as plain numbers.
_NUMBERED = {
    "#ttcore.reduce_type": ("sum", "mean", "max", "min", "std", "var", "prod", "invalid"),
    "#ttcore.attention_mask_type": ("none", "causal", "arbitrary"),
}
_RENAMED_KEYS = {"grid": "grid_size", "dram_grid": "dram_grid_size"}
# The order of parameters that have no key, where it is not that of the table's slots.
_POSITIONS = {
    "MemoryConfig": ("buffer_type", "tensor_memory_layout", "shard_spec", "nd_shard_spec")
}
# Tables in which every key bears on values. An unknown key of another only tunes the hardware.
_MEANINGFUL_TABLES = ("UnaryWithParam", "MeshMapperConfig", "MeshComposerConfig", "LoopBound")


def field_value(value: Any, type: Type) -> Any:
    match type:
        case Scalar(names=names) if names:
            return _enum(value, type)
        case Scalar():
            return _scalar(value, type)
        case String():
            return word(value)
        case Vector():
            return [field_value(item, type.element) for item in _items(value)]
        case Struct():
            return _struct(value, type)
        case Table():
            return _table(value, type)
    return _union(value, type)


def data_type(element: Any) -> str:
    name = word(element)
    return DATA_TYPES.get(name) or _OTHER_DATA_TYPES.get(name, name)


def word(value: Any) -> str:
    """A keyword or string, bare or as the one parameter of an attribute."""
    if isinstance(value, Attribute) and len(value.items) == 1:
        value = value.items[0]
    if not isinstance(value, str):
        raise _misfit(value, "a name")
    return str(value)


def _misfit(value: Any, wanted: str) -> Error:
    return Error(f"{reprlib.repr(value)} is not {wanted}")


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


@cache
def _spellings(enum: Scalar) -> dict[str, str]:
    return {_plain(name): name for name in enum.numbers}


def _enum(value: Any, enum: Scalar) -> str | int:
    if isinstance(value, int):
        return enum.names.get(value, int(_scalar(value, enum)))
    name = data_type(value) if "BFloat16" in enum.numbers else word(value)
    if _plain(name) not in _spellings(enum):
        raise UnsupportedError(f"ttrt does not know the value {name:.60}")
    return _spellings(enum)[_plain(name)]


def _scalar(value: Any, type: Scalar) -> bool | int | float:
    if isinstance(value, Attribute) and value.name in _NUMBERED:
        if word(value) not in _NUMBERED[value.name]:
            raise UnsupportedError(f"ttrt does not know the value {word(value):.60}")
        return _NUMBERED[value.name].index(word(value))
    if type.code in "fd" and isinstance(value, int | float):
        try:
            return float(type.packer.unpack(type.packer.pack(value))[0])
        except (OverflowError, struct.error):
            raise _misfit(value, "within the range of a float32") from None
    if not isinstance(value, int):
        raise _misfit(value, "a number" if type.code in "fd" else "an integer or a flag")
    if type.code == "?":
        return bool(value)
    # The text and the table may differ in sign, as for -1 in a uint32.
    span = 256**type.size
    if not -span // 2 <= value < span:
        raise _misfit(value, f"within {8 * type.size} bits")
    return int(type.packer.unpack((value % span).to_bytes(type.size, "little"))[0])


def _items(value: Any) -> list[Any]:
    """A list, bare or as the parameters of an attribute such as `#ttnn.shape<2x3>`."""
    if isinstance(value, Attribute) and not value.entries:
        items = value.items
        return items[0] if len(items) == 1 and isinstance(items[0], list) else items
    if not isinstance(value, list):
        raise _misfit(value, "a list")
    return value


def _struct(value: Any, type: Struct) -> Record:
    if isinstance(value, Attribute) and value.entries.keys() == type.fields.keys():
        given = [value.entries[name] for name in type.fields]
    else:
        given = _items(value)
    if type.name == "ChipChannel":  # Each end is a list: a chip, then the row and column of a core.
        given = [part for end in map(_items, given) for part in (*end[:1], end[1:])]
    elif type.name == "Placement" and len(given) == 1:  # A replica needs no dimension.
        given = [*given, 0]
    elif isinstance(value, Attribute) and value.name == "#ttcore.grid":
        given = given[::-1] if type.name == "CoreCoord" else given
    if len(given) != len(type.fields):
        raise _misfit(value, f"a {type.name}")
    members = zip(type.fields.items(), given, strict=True)
    return {name: field_value(item, kind) for (name, (_, kind)), item in members}


def _table(value: Any, table: Table) -> Record | None:
    record = {name: field.default for name, field in table.fields.items()}
    given = _keyed(value, table)
    if table.name == "MemoryConfig" and word(given.get("buffer_type")) == "system_memory":
        return None
    for key, item in given.items():
        name = _RENAMED_KEYS.get(key) or catalog.snake_case(key)
        if name in table.fields:
            record[name] = field_value(item, table.fields[name].type)
        elif table.name in _MEANINGFUL_TABLES:
            raise UnsupportedError(f"ttrt does not know its parameter {key:.60}")
    return record


def _keyed(value: Any, table: Table) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if not isinstance(value, Attribute):
        raise _misfit(value, f"a {table.name}")
    names = _POSITIONS.get(table.name, tuple(table.fields))
    if len(value.items) > len(names) and table.name in _MEANINGFUL_TABLES:
        raise _misfit(value, f"a {table.name}")
    given = dict(zip(names, value.items, strict=False))
    if getattr(given.get("shard_spec"), "name", "") == "#ttnn.nd_shard_spec":
        given["nd_shard_spec"] = given.pop("shard_spec")
    return given | value.entries


def _union(value: Any, union: Union) -> Any:
    if catalog.wraps_one_value(union):
        kinds = (
            field.type for member in union.members.values() for field in member.fields.values()
        )
        fitting = [kind for kind in kinds if catalog.holds(kind, value)]
        if not fitting:
            raise _misfit(value, f"a {union.name}")
        return field_value(value, min(fitting, key=catalog.is_float))
    if not isinstance(value, Attribute):
        raise _misfit(value, f"a {union.name}")
    kind = _plain(value.name.rpartition(".")[2])
    for name, member in union.members.items():
        if _plain(name) == kind:
            return _table(value, member)
    raise UnsupportedError(f"ttrt does not know {value.name:.80}")
