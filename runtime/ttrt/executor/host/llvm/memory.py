"""The ops on pointers and aggregates. Every load and store is checked here."""

from ttrt.errors import Error
from ttrt.executor.host.llvm.arithmetic import Translation, as_index
from ttrt.executor.host.llvm.guards import OFFSET_BITS, Fault, row
from ttrt.executor.host.llvm.records import Instruction
from ttrt.executor.host.llvm.types import I1, I8, POINTER, Array, Type, member, scalars
from ttrt.executor.host.llvm.writer import NOTHING, Register, Writer, exactly


def _checked_address(out: Writer, pointer: Register, size: int, fault: Fault) -> str:
    """The real address of the `size` bytes at `pointer`, once they are known to be in its buffer.

    The buffer is that of the pointer's origin. So no index reaches another buffer, and LLVM can
    move the look-up out of a loop, which leaves one comparison for each access.
    """
    (place,) = pointer.expect(POINTER).parts
    number = out.let(f"lshr i64 {pointer.origin or place}, {OFFSET_BITS}")
    data = out.let(f"load ptr, ptr {out.let(row(number, 0))}")
    length = out.let(f"load i64, ptr {out.let(row(number, 1))}")
    offset = out.let(f"sub i64 {place}, {out.let(f'shl i64 {number}, {OFFSET_BITS}')}")
    end = out.call_external("llvm.usub.sat.i64", POINTER, f"i64 {length}", f"i64 {size - 1}")
    out.require(out.let(f"icmp ult i64 {offset}, {end.parts[0]}"), fault)
    return out.let(f"getelementptr i8, ptr {data}, i64 {offset}")


def _offset_by(out: Writer, address: str, offset: int) -> str:
    return out.let(f"getelementptr i8, ptr {address}, i64 {offset}") if offset else address


def read(out: Writer, address: str, type: Type) -> Register:
    """Load from a real address."""
    parts = []
    for scalar, offset in scalars(type):
        stored = I8 if scalar == I1 else scalar  # Loading any byte but 0 or 1 as i1 is undefined.
        part = out.let(f"load {stored.ir}, ptr {_offset_by(out, address, offset)}, align 1")
        parts.append(out.let(f"trunc i8 {part} to i1") if scalar == I1 else part)
    return Register(type, tuple(parts))


def write(out: Writer, address: str, value: Register) -> None:
    """Store at a real address."""
    for (scalar, offset), part in zip(scalars(value.type), value.typed_parts(), strict=True):
        stored = f"i8 {out.let(f'zext {part} to i8')}" if scalar == I1 else part
        out.do(f"store {stored}, ptr {_offset_by(out, address, offset)}, align 1")


def _load(out: Writer, op: Instruction, operands: list[Register]) -> Register:
    (pointer,) = exactly(1, operands)
    return read(out, _checked_address(out, pointer, op.type.size, Fault.READ), op.type)


def _store(out: Writer, op: Instruction, operands: list[Register]) -> Register:
    value, pointer = exactly(2, operands)
    write(out, _checked_address(out, pointer, value.type.size, Fault.WRITE), value)
    return NOTHING


def _element_pointer(out: Writer, op: Instruction, operands: list[Register]) -> Register:
    """An index of None stands for the next operand."""
    indices = op.attributes["indices"]
    base, *variables = exactly(1 + indices.count(None), operands)
    (place,) = base.expect(POINTER).parts
    type: Type = Array(0, op.attributes["element"])
    remaining = iter(variables)
    for index in indices:
        if isinstance(type, Array):
            type = type.element
            count = as_index(out, next(remaining), signed=True) if index is None else index
            offset = out.let(f"mul i64 {count}, {type.size}")
        elif index is None:
            raise Error("only an array can have a variable index")
        else:
            type, constant_offset, _ = member(type, index)
            offset = str(constant_offset)
        place = out.let(f"add i64 {place}, {offset}")
    return Register(POINTER, (place,), origin=base.origin or base.parts[0])


def _find(type: Type, position: list[int]) -> tuple[Type, slice]:
    """The type of a nested member, and which of the scalars it is made of."""
    start = 0
    for index in position:
        type, _, first_scalar = member(type, index)
        start += first_scalar
    return type, slice(start, start + type.scalar_count)


def _extract(_: Writer, op: Instruction, operands: list[Register]) -> Register:
    (whole,) = exactly(1, operands)
    type, span = _find(whole.type, op.attributes["position"])
    return Register(type, whole.parts[span])


def _insert(_: Writer, op: Instruction, operands: list[Register]) -> Register:
    whole, new = exactly(2, operands)
    type, span = _find(whole.type, op.attributes["position"])
    before, after = whole.parts[: span.start], whole.parts[span.stop :]
    return Register(whole.type, before + new.expect(type).parts + after)


def _zero(_: Writer, op: Instruction, operands: list[Register]) -> Register:
    return Register(op.type, tuple(scalar.zero for scalar, _ in scalars(op.type)))


def _guarded_call(out: Writer, name: str, *arguments: str) -> Register:
    out.do(f"call void @ttrt.{name}(ptr %state, {', '.join(arguments)})")
    out.require_no_fault()
    return NOTHING


def _size(out: Writer, value: Register) -> str:
    return f"i64 {as_index(out, value, signed=False)}"


def _malloc(out: Writer, _: Instruction, operands: list[Register]) -> Register:
    (size,) = exactly(1, operands)
    pointer = out.value(POINTER, f"call i64 @ttrt.malloc(ptr %state, {_size(out, size)})")
    out.require_no_fault()
    return pointer


def _aligned_alloc(out: Writer, op: Instruction, operands: list[Register]) -> Register:
    """Every buffer starts at offset 0, which has any alignment."""
    return _malloc(out, op, operands[1:])


def _free(out: Writer, _: Instruction, operands: list[Register]) -> Register:
    (pointer,) = exactly(1, operands)
    return _guarded_call(out, "free", pointer.expect(POINTER).typed)


def _copy(out: Writer, _: Instruction, operands: list[Register]) -> Register:
    target, source, size = exactly(3, operands)
    pointers = target.expect(POINTER).typed, source.expect(POINTER).typed
    return _guarded_call(out, "memmove", *pointers, _size(out, size))


def _fill(out: Writer, _: Instruction, operands: list[Register]) -> Register:
    target, byte, size = exactly(3, operands)
    arguments = target.expect(POINTER).typed, byte.expect(I8).typed, _size(out, size)
    return _guarded_call(out, "memset", *arguments)


TRANSLATIONS: dict[str, Translation] = {
    "extractvalue": _extract,
    "getelementptr": _element_pointer,
    "insertvalue": _insert,
    "intr.memcpy": _copy,
    "intr.memmove": _copy,
    "intr.memset": _fill,
    "load": _load,
    "mlir.poison": _zero,
    "mlir.undef": _zero,
    "mlir.zero": _zero,
    "store": _store,
}
LIBC: dict[str, Translation] = {"aligned_alloc": _aligned_alloc, "free": _free, "malloc": _malloc}
"""The memory functions that can be called."""
