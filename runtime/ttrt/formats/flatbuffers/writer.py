"""Encode records as a size-prefixed flatbuffer of any schema."""

import struct
from typing import Any

import flatbuffers

from ttrt.errors import Error, abridged
from ttrt.formats.flatbuffers.schema import (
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


def encode(schema: Schema, root: Record) -> bytes:
    writer = _Writer()
    try:
        offset = writer.object(schema.root, root, schema.root.name)
    except flatbuffers.builder.BuilderSizeError as error:
        raise Error("a flatbuffer cannot be larger than 2 GiB") from error
    writer.builder.FinishSizePrefixed(offset, schema.identifier)
    return bytes(writer.builder.Output())


def _expect(value: Any, kinds: type | tuple[type, ...], wanted: str, path: str) -> None:
    if not isinstance(value, kinds):
        raise Error(f"{path} must be {wanted}, not {abridged(repr(value), 60)}")


def _inline(type: Scalar | Struct, value: Any, path: str) -> bytes:
    if isinstance(type, Struct):
        _expect(value, dict, "an object", path)
        if value.keys() != type.fields.keys():
            raise Error(f"{path} must have exactly the fields {', '.join(type.fields)}")
        data = bytearray(type.size)
        for name, (offset, member) in type.fields.items():
            data[offset : offset + member.size] = _inline(member, value[name], f"{path}.{name}")
        return bytes(data)
    try:
        if type.code == "?":
            _expect(value, int, "true or false", path)
        if isinstance(value, str):  # JSON has no literal for "inf" and "nan".
            return type.packer.pack(float(value) if type.code in "fd" else type.numbers[value])
        return type.packer.pack(value)
    except (struct.error, KeyError, ValueError, OverflowError):
        choices = f"; the choices are {abridged(', '.join(type.numbers))}" if type.names else ""
        raise Error(f"{path} cannot be {abridged(repr(value), 60)}{choices}") from None


class _Writer:
    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self._written: dict[tuple[int, Type], int] = {}

    def object(self, type: Type, value: Any, path: str) -> int:
        """Write a table, vector or string, once however many records share it."""
        key = id(value), type
        if key not in self._written:
            if isinstance(type, Table):
                self._written[key] = self._table(type, value, path)
            elif isinstance(type, Vector):
                self._written[key] = self._vector(type, value, path)
            elif isinstance(type, String):
                _expect(value, str, "a string", path)
                self._written[key] = self.builder.CreateString(value, errors="replace")
        return self._written[key]

    def _member(self, union: Union, tag: Any, value: Any, path: str) -> int:
        if not isinstance(tag, str) or tag not in union.members:
            raise Error(f"{path}_type must name a member of {union.name}, not {tag!r}")
        return self.object(union.members[tag], value, path)

    def _table(self, table: Table, record: Any, path: str) -> int:
        _expect(record, dict, "an object", path)
        inline: list[tuple[int, int, bytes]] = []
        offsets: list[tuple[int, int]] = []
        for name, value in record.items():
            if name not in table.fields:
                raise Error(f"{path}: {table.name} has no {name!r}, only {', '.join(table.fields)}")
            slot, type, default = table.fields[name]
            where, tag = f"{path}.{name}", record.get(f"{name}_type")
            if value is None:
                continue
            if isinstance(type, Scalar | Struct):
                # Comparing bytes keeps a -0.0 whose default is 0.0.
                data = _inline(type, value, where)
                if default is None or data != _inline(type, default, where):
                    inline.append((slot, type.alignment, data))
            elif isinstance(type, Union):
                offsets.append((slot, self._member(type, tag, value, where)))
            elif isinstance(type, Vector) and isinstance(type.element, Union):
                offsets.append((slot, self._members(type.element, tag, value, where)))
            else:
                offsets.append((slot, self.object(type, value, where)))

        self.builder.StartObject(1 + max((f.slot for f in table.fields.values()), default=-1))
        for slot, alignment, data in inline:
            self.builder.Prep(alignment, len(data))
            self._place(data)
            self.builder.Slot(slot)
        for slot, offset in offsets:
            self.builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        return int(self.builder.EndObject())

    def _members(self, union: Union, tags: Any, items: Any, path: str) -> int:
        _expect(items, list, "a list", path)
        if not isinstance(tags, list) or len(tags) != len(items):
            raise Error(f"{path}_type must name the type of each item of {path}")
        pairs = zip(tags, items, strict=True)
        return self._offsets([self._member(union, tag, item, path) for tag, item in pairs])

    def _vector(self, vector: Vector, items: Any, path: str) -> int:
        element = vector.element
        if vector.holds_bytes and isinstance(items, bytes | memoryview):
            return self._packed(bytes(items), len(items), alignment=16)
        _expect(items, (list, tuple), "a list", path)
        if isinstance(element, Scalar | Struct):
            data = b"".join(_inline(element, item, path) for item in items)
            return self._packed(data, len(items), element.alignment)
        return self._offsets(
            [self.object(element, item, f"{path}[{index}]") for index, item in enumerate(items)]
        )

    def _packed(self, data: bytes, count: int, alignment: int) -> int:
        self.builder.StartVector(len(data) // max(count, 1), count, alignment)
        self._place(data)
        return int(self.builder.EndVector())

    def _offsets(self, offsets: list[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def _place(self, data: bytes) -> None:
        end = self.builder.head
        self.builder.head = end - len(data)
        self.builder.Bytes[self.builder.head : end] = data
