"""Compiled schemas (`flatc -b --schema`). They are flatbuffers, so the one reader serves."""

from ttrt.errors import Error
from ttrt.formats.flatbuffers.reader import Reader
from ttrt.formats.flatbuffers.schema import (
    Field,
    Record,
    Scalar,
    Schema,
    String,
    Struct,
    Table,
    Type,
    Union,
    Vector,
)

_TEXT, _BYTE, _FLAG, _U16, _I32, _I64 = String(), *map(Scalar, "b?Hiq")

# The part of FlatBuffers' reflection format that a reader needs.
_TYPE = Table(
    "Type",
    {"base": Field(0, _BYTE, 0), "element": Field(1, _BYTE, 0), "index": Field(2, _I32, -1)},
)
_FIELD = Table(
    "Field",
    {
        "name": Field(0, _TEXT),
        "type": Field(1, _TYPE),
        "slot": Field(2, _U16, 0),
        "offset": Field(3, _U16, 0),
        "integer": Field(4, _I64, 0),
        "real": Field(5, Scalar("d"), 0.0),
        "deprecated": Field(6, _FLAG, False),
        "optional": Field(11, _FLAG, False),
    },
)
_OBJECT = Table(
    "Object",
    {
        "name": Field(0, _TEXT),
        "fields": Field(1, Vector(_FIELD), []),
        "is_struct": Field(2, _FLAG, False),
        "alignment": Field(3, _I32, 0),
        "size": Field(4, _I32, 0),
    },
)
_VALUE = Table(
    "EnumVal", {"name": Field(0, _TEXT), "number": Field(1, _I64, 0), "member": Field(3, _TYPE)}
)
_ENUM = Table(
    "Enum",
    {
        "name": Field(0, _TEXT),
        "values": Field(1, Vector(_VALUE), []),
        "is_union": Field(2, _FLAG, False),
    },
)
_SCHEMA = Table(
    "Schema",
    {
        "objects": Field(0, Vector(_OBJECT), []),
        "enums": Field(1, Vector(_ENUM), []),
        "identifier": Field(2, _TEXT, ""),
        "root": Field(4, _OBJECT),
    },
)
_SCALAR_CODES = dict(enumerate("B?bBhHiIqQfd", start=1))
_STRING, _VECTOR, _COMPOUND, _UNION = range(13, 17)


def parse_schema(data: bytes) -> Schema:
    if data[4:8] != b"BFBS":
        raise Error("this is not a compiled schema; make one with `flatc -b --schema`")
    try:
        return _Linker(Reader(data).root(_SCHEMA, size_prefixed=False)).schema()
    except (LookupError, TypeError, AttributeError) as error:
        raise Error(f"this compiled schema is damaged ({error!r})") from error


def _name(definition: Record) -> str:
    return str(definition["name"].rpartition(".")[2])


class _Linker:
    """Turns the indices of a compiled schema into references between types."""

    def __init__(self, source: Record) -> None:
        self._source = source
        self._objects = [
            Struct(_name(o), o["size"], o["alignment"]) if o["is_struct"] else Table(_name(o))
            for o in source["objects"]
        ]
        self._names = [{v["number"]: v["name"] for v in e["values"]} for e in source["enums"]]
        self._unions = {
            index: self._union(enum)
            for index, enum in enumerate(source["enums"])
            if enum["is_union"]
        }
        self._scalars: dict[tuple[int, int], Scalar] = {}

    def schema(self) -> Schema:
        for target, source in zip(self._objects, self._source["objects"], strict=True):
            for field in sorted(source["fields"], key=lambda field: field["slot"]):
                if not field["deprecated"]:
                    self._add_field(target, field)
        tables = {table.name: table for table in self._objects if isinstance(table, Table)}
        unions = {union.name: union for union in self._unions.values()}
        root = tables[_name(self._source["root"])]
        return Schema(root, self._source["identifier"].encode(), tables, unions)

    def _union(self, enum: Record) -> Union:
        members = {
            value["name"]: self._objects[value["member"]["index"]]
            for value in enum["values"]
            if value["number"]
        }
        return Union(_name(enum), {n: t for n, t in members.items() if isinstance(t, Table)})

    def _add_field(self, target: Table | Struct, field: Record) -> None:
        type = self._type(**field["type"])
        if isinstance(target, Table):
            target.fields[field["name"]] = Field(field["slot"], type, _default(type, field))
        elif isinstance(type, Scalar | Struct):
            target.fields[field["name"]] = field["offset"], type

    def _type(self, base: int, element: int, index: int) -> Type:
        if base == _STRING:
            return _TEXT
        if base == _VECTOR:
            return Vector(self._type(element, 0, index))
        if base == _COMPOUND:
            return self._objects[index]
        if base == _UNION:
            return self._unions[index]
        if (base, index) not in self._scalars:
            names = self._names[index] if index >= 0 else {}
            self._scalars[base, index] = Scalar(_SCALAR_CODES[base], names)
        return self._scalars[base, index]


def _default(type: Type, field: Record) -> object:
    if not isinstance(type, Scalar) or field["optional"]:
        return None
    if type.code in "fd":
        return field["real"]
    number = field["integer"]
    return bool(number) if type.code == "?" else type.names.get(number, number)
