"""The types of the LLVM dialect, and how a value of each lies in memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ttrt import limits
from ttrt.errors import Error
from ttrt.ir.types import round_up


class Primitive(NamedTuple):
    name: str
    ir: str  # Its name in the code that we generate.
    bits: int

    @property
    def size(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def alignment(self) -> int:
        return self.size

    @property
    def scalar_count(self) -> int:
        return 1

    @property
    def is_float(self) -> bool:
        return self.name.startswith("f")

    @property
    def is_integer(self) -> bool:
        return self.name.startswith("i")

    @property
    def zero(self) -> str:
        return "0.0" if self.is_float else "0"

    def __str__(self) -> str:
        return self.name


I1, I8, I16, I32, I64 = (Primitive(f"i{bits}", f"i{bits}", bits) for bits in (1, 8, 16, 32, 64))
F32, F64 = Primitive("f32", "float", 32), Primitive("f64", "double", 64)
POINTER = Primitive("ptr", "i64", 64)  # Never a real address: see guards.py.
SCALARS = {type.name: type for type in (I1, I8, I16, I32, I64, F32, F64, POINTER)}


class Member(NamedTuple):
    type: "Type"
    offset: int  # In bytes.
    first_scalar: int  # How many scalars the members before it hold.


@dataclass(frozen=True)
class Array:
    length: int
    element: "Type"

    @cached_property
    def size(self) -> int:
        return self.length * self.element.size

    @cached_property
    def alignment(self) -> int:
        return self.element.alignment

    @cached_property
    def scalar_count(self) -> int:
        return self.length * self.element.scalar_count

    def __str__(self) -> str:
        return f"array<{self.length} x {self.element}>"


@dataclass(frozen=True)
class Composite:
    types: tuple["Type", ...]

    @cached_property
    def members(self) -> list[Member]:
        members, offset, scalars = [], 0, 0
        for type in self.types:
            offset = round_up(offset, type.alignment)
            members.append(Member(type, offset, scalars))
            offset, scalars = offset + type.size, scalars + type.scalar_count
        return members

    @cached_property
    def size(self) -> int:
        ends = (member.offset + member.type.size for member in self.members)
        return round_up(max(ends, default=0), self.alignment)

    @cached_property
    def alignment(self) -> int:
        return max((type.alignment for type in self.types), default=1)

    @cached_property
    def scalar_count(self) -> int:
        return sum(type.scalar_count for type in self.types)

    def __str__(self) -> str:
        return f"struct<({', '.join(map(str, self.types))})>"


Type = Primitive | Array | Composite
VOID = Composite(())


def member(type: Type, index: int) -> Member:
    if isinstance(type, Composite) and 0 <= index < len(type.types):
        return type.members[index]
    if isinstance(type, Array) and 0 <= index < type.length:
        element = type.element
        return Member(element, index * element.size, index * element.scalar_count)
    raise Error(f"its type has no member {index}")


def scalars(type: Type, offset: int = 0) -> list[tuple[Primitive, int]]:
    """The scalars that make up a value, each with its offset in bytes."""
    if isinstance(type, Primitive):
        return [(type, offset)]
    if type.scalar_count > limits.HOST_VALUE_SCALARS:
        raise Error(f"a value is past the limit of {limits.HOST_VALUE_SCALARS:,} scalars")
    if not type.scalar_count:
        return []
    length = type.length if isinstance(type, Array) else len(type.types)
    members = (member(type, index) for index in range(length))
    return [scalar for each in members for scalar in scalars(each.type, offset + each.offset)]
