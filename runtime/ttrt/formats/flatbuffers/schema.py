"""A FlatBuffers schema as data: all that the reader and the writer know of a format."""

from dataclasses import dataclass, field
from functools import cached_property
from struct import Struct as Packer
from typing import Any, NamedTuple

Record = dict[str, Any]
"""A decoded table, shaped like `flatc`'s JSON: enums by name, a union `x` beside its `x_type`."""


@dataclass(eq=False)
class Scalar:
    code: str  # As in the `struct` module.
    names: dict[int, str] = field(default_factory=dict)  # Of an enum's values.

    @cached_property
    def packer(self) -> Packer:
        return Packer("<" + self.code)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in self.names.items()}

    @property
    def size(self) -> int:
        return self.packer.size

    alignment = size


@dataclass(eq=False)
class Struct:
    name: str
    size: int
    alignment: int
    fields: dict[str, tuple[int, "Scalar | Struct"]] = field(default_factory=dict)  # By offset.


class String:
    pass


@dataclass(eq=False)
class Vector:
    element: "Type"

    @property
    def holds_bytes(self) -> bool:
        element = self.element
        return isinstance(element, Scalar) and element.code == "B" and not element.names


class Field(NamedTuple):
    slot: int
    type: "Type"
    default: Any = None


@dataclass(eq=False)
class Table:
    name: str
    fields: dict[str, Field] = field(default_factory=dict)  # In slot order.


@dataclass(eq=False)
class Union:
    """A field `x` of this type follows a field `x_type`, an enum that names the member."""

    name: str
    members: dict[str, Table] = field(default_factory=dict)


Type = Scalar | Struct | String | Vector | Table | Union


@dataclass(eq=False)
class Schema:
    root: Table
    identifier: bytes
    tables: dict[str, Table]
    unions: dict[str, Union]
