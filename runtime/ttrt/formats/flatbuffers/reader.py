"""Decode an untrusted flatbuffer into records, checking every offset that is followed.

The `flatbuffers` package has no verifier for Python, so the walk is done here.
"""

import struct
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from ttrt import limits
from ttrt.errors import Error
from ttrt.formats.flatbuffers.schema import (
    Field,
    Record,
    Scalar,
    String,
    Struct,
    Table,
    Type,
    Union,
    Vector,
)

# These check bounds themselves. Positions are never negative, but for a vtable's.
_u16, _i32, _u32 = (struct.Struct(code).unpack_from for code in ("<H", "<i", "<I"))

_SPARE_VALUES = 100_000
_SHARED_BYTES_PER_VALUE = 1024


class DamagedError(Error):
    """The bytes are not a flatbuffer of the schema."""


class _Layout(NamedTuple):
    """What one vtable says of the tables of one type. Fields are (name, offset, type)."""

    defaults: Record
    scalars: list[tuple[str, int, Scalar]]
    others: list[tuple[str, int, Type]]


def filled_slots(data: bytes | bytearray) -> list[int]:
    """The slots that hold something, among the first 16 of a size-prefixed buffer's root."""
    any_table = Table("root", {str(slot): Field(slot, Scalar("B")) for slot in range(16)})
    return [int(slot) for slot, value in Reader(data).root(any_table).items() if value is not None]


class Reader:
    """Reads one buffer. A `deferred` union yields its table's position, to be read later."""

    def __init__(self, data: bytes | bytearray, deferred: Union | None = None) -> None:
        self._data = memoryview(data)
        self._deferred = deferred
        self._decoded: dict[Type, dict[int, tuple[Any, int]]] = defaultdict(dict)
        self._layouts: dict[tuple[int, Table], _Layout] = {}
        # Offsets may point at one object many times, or at objects that overlap. Counting what
        # the file expands to keeps the work linear in its size, here and in all that walks it.
        self._allowance = limits.VALUES_PER_BYTE * len(data) + _SPARE_VALUES
        self._depth = 0

    def root(self, table: Table, *, size_prefixed: bool = True) -> Record:
        start = 4 if size_prefixed else 0
        end = start + int.from_bytes(self._data[:4], "little") if size_prefixed else len(self._data)
        if end > len(self._data):
            raise DamagedError(f"it is cut short: {len(self._data):,} of {end:,} bytes are there")
        self._data = self._data[:end]
        return self.table(table, start)

    def table(self, table: Table, pointer: int) -> Record:
        """The table that the offset at byte `pointer` leads to."""
        self._depth = 0
        try:
            record: Record = self._object(table, pointer)
        except struct.error:
            raise DamagedError("an offset points outside the file") from None
        return record

    def _follow(self, pointer: int) -> int:
        position: int = pointer + _u32(self._data, pointer)[0]
        if position == pointer or position % 4:
            raise DamagedError(f"the offset at byte {pointer:,} is zero or misaligned")
        return position

    def _spend(self, values: int) -> None:
        self._allowance -= values
        if self._allowance < 0:
            raise Error("its offsets repeat or overlap, and expand to far more than the file holds")

    def _inline(self, type: Scalar | Struct, position: int) -> Any:
        if isinstance(type, Scalar):
            (number,) = type.packer.unpack_from(self._data, position)
            return type.names.get(number, number)
        self._spend(len(type.fields))
        return {name: self._inline(kind, position + at) for name, (at, kind) in type.fields.items()}

    def _object(self, type: Type, pointer: int) -> Any:
        """A table, vector or string, decoded once however often it is pointed at."""
        position, decoded = self._follow(pointer), self._decoded[type]
        if known := decoded.get(position):
            self._spend(known[1])
            return known[0]
        if self._depth == limits.TABLE_DEPTH:
            raise DamagedError(f"its tables nest more than {limits.TABLE_DEPTH} deep")
        before = self._allowance
        self._depth += 1
        value = _DECODERS[type.__class__](self, type, position)
        self._depth -= 1
        decoded[position] = value, before - self._allowance
        if value.__class__ is str:
            self._spend(len(value) // 4)  # It is copied only this once.
        return value

    def _layout(self, table: Table, vtable: int) -> _Layout:
        size = _u16(self._data, vtable)[0] if vtable >= 0 else 0
        if size < 4 or size % 2 or vtable % 2 or vtable + size > len(self._data):
            raise DamagedError(f"a {table.name} has a malformed vtable, at byte {vtable:,}")
        layout = _Layout({}, [], [])
        for name, (slot, type, default) in table.fields.items():
            layout.defaults[name] = default
            entry = 4 + 2 * slot
            if offset := entry < size and _u16(self._data, vtable + entry)[0]:
                if isinstance(type, Scalar):
                    layout.scalars.append((name, offset, type))
                else:
                    layout.others.append((name, offset, type))
        self._layouts[vtable, table] = layout
        return layout

    def _table(self, table: Table, position: int) -> Record:
        data = self._data
        vtable = position - _i32(data, position)[0]
        defaults, scalars, others = self._layouts.get((vtable, table)) or self._layout(
            table, vtable
        )
        self._spend(1 + len(defaults))
        record = defaults.copy()
        for name, offset, scalar in scalars:
            (number,) = scalar.packer.unpack_from(data, position + offset)
            record[name] = scalar.names.get(number, number)
        for name, offset, type in others:
            if isinstance(type, Union):
                record[name] = self._member(type, record[f"{name}_type"], position + offset)
            elif isinstance(type, Struct):
                record[name] = self._inline(type, position + offset)
            elif isinstance(type, Vector) and isinstance(type.element, Union):
                tags = record[f"{name}_type"] or []
                record[name] = self._members(type.element, tags, position + offset)
            else:
                record[name] = self._object(type, position + offset)
        return record

    def _member(self, union: Union, tag: str | int, pointer: int) -> Any:
        if union is self._deferred:
            return pointer
        if tag == "NONE":
            return None
        if tag not in union.members:
            raise DamagedError(f"{union.name} has no member number {tag}")
        return self._object(union.members[str(tag)], pointer)

    def _members(self, union: Union, tags: list[str | int], pointer: int) -> list[Any]:
        start, count = self._extent(self._follow(pointer), 4)
        if count != len(tags):
            raise DamagedError(f"a list of {count} {union.name} has {len(tags)} tags")
        return [self._member(union, tag, start + 4 * index) for index, tag in enumerate(tags)]

    def _extent(self, position: int, item_size: int) -> tuple[int, int]:
        """Where a vector's items start, and how many there are."""
        (count,) = _u32(self._data, position)
        if position + 4 + count * item_size > len(self._data):
            raise DamagedError(f"the {count:,} items at byte {position:,} run past the end")
        return position + 4, count

    def _bytes(self, position: int) -> memoryview:
        start, count = self._extent(position, 1)
        self._spend(1 + count // _SHARED_BYTES_PER_VALUE)
        return self._data[start : start + count]

    def _string(self, _: String, position: int) -> str:
        text = self._bytes(position)
        end = position + 4 + len(text)
        if end == len(self._data) or self._data[end]:
            raise DamagedError(f"the string at byte {position:,} has no terminator")
        return str(text, "utf-8", "replace")

    def _vector(self, vector: Vector, position: int) -> memoryview | list[Any]:
        if vector.holds_bytes:
            return self._bytes(position)
        element = vector.element
        size = element.size if isinstance(element, Scalar | Struct) else 4
        start, count = self._extent(position, size)
        if count > limits.LIST_ITEMS:
            raise Error(f"it has a list of {count:,} items, and the limit is {limits.LIST_ITEMS:,}")
        self._spend(1 + count)
        if isinstance(element, Scalar) and not element.names:
            return list(struct.unpack_from(f"<{count}{element.code}", self._data, start))
        if isinstance(element, Scalar | Struct):
            return [self._inline(element, start + index * size) for index in range(count)]
        return [self._object(element, pointer) for pointer in range(start, start + 4 * count, 4)]


_DECODERS: dict[type, Callable[[Reader, Any, int], Any]] = {
    Table: Reader._table,
    String: Reader._string,
    Vector: Reader._vector,
}
