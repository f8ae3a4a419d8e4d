"""Write the LLVM IR of one function, line by line."""

import itertools
from typing import NamedTuple

from ttrt.errors import Error
from ttrt.executor.host.llvm.guards import Fault, field
from ttrt.executor.host.llvm.types import VOID, Primitive, Type, scalars


class Register(NamedTuple):
    """A value of the source. A struct or an array is kept as its scalars, one IR operand each."""

    type: Type
    parts: tuple[str, ...]
    origin: str | None = None  # For a pointer: the pointer that it is an offset from.

    @property
    def scalar(self) -> Primitive:
        if not isinstance(self.type, Primitive):
            raise Error("it takes scalars, not a struct or an array")
        return self.type

    @property
    def typed(self) -> str:
        return f"{self.scalar.ir} {self.parts[0]}"

    def expect(self, type: Type) -> "Register":
        if self.type != type:
            raise Error(f"expected {type!s:.80}, not {self.type!s:.80}")
        return self

    def typed_parts(self) -> list[str]:
        pairs = zip(scalars(self.type), self.parts, strict=True)
        return [f"{scalar.ir} {part}" for (scalar, _), part in pairs]


NOTHING = Register(VOID, ())


def exactly(count: int, operands: list[Register]) -> list[Register]:
    if len(operands) != count:
        raise Error(f"it takes {count} operands, not {len(operands)}")
    return operands


class Writer:
    """Only our own words and numbers may be written, so the source cannot inject any IR."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.label = ""  # Of the block that is being written.
        self.source_line = 0
        self._numbers = itertools.count()

    def fresh_name(self) -> str:
        return f"%v{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = self.fresh_name()
        self.do(f"{name} = {instruction}")
        return name

    def value(self, type: Primitive, instruction: str) -> Register:
        return Register(type, (self.let(instruction),))

    def start_block(self, label: str) -> None:
        self.label = label
        self.do(f"{label[1:]}:")

    def call_external(self, name: str, result: Primitive, *arguments: str) -> Register:
        """Call an intrinsic or a function of libm. Each argument comes with its type."""
        types = ", ".join(argument.split()[0] for argument in arguments)
        self.declarations.add(f"declare {result.ir} @{name}({types})")
        return self.value(result, f"call {result.ir} @{name}({', '.join(arguments)})")

    def require(self, condition: str, fault: Fault) -> None:
        """Go on only if `condition` holds."""
        go_on, refuse = self.fresh_name(), self.fresh_name()
        self.do(f"br i1 {condition}, label {go_on}, label {refuse}")
        self.start_block(refuse)
        self.stop(fault)
        self.start_block(go_on)

    def stop(self, fault: Fault) -> None:
        self.do(f"call void @ttrt.stop(ptr %state, i64 {fault}, i64 {self.source_line})")
        self.do("ret void")

    def require_no_fault(self) -> None:
        """After a call: return at once if the callee was stopped."""
        fault = self.let(f"load i64, ptr {self.let(field('fault'))}")
        self.require(self.let(f"icmp eq i64 {fault}, 0"), Fault.NONE)
