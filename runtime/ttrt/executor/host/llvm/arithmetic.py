"""The ops on scalars.

LLVM may do anything with code whose behaviour is undefined, even drop a bounds check. So flags such
as `nsw` and `fast` are never passed on, and each undefined case is given a value or made a fault.
"""

from collections.abc import Callable

from ttrt.errors import Error
from ttrt.executor.host.llvm.guards import Fault
from ttrt.executor.host.llvm.records import Instruction
from ttrt.executor.host.llvm.types import F32, I1, POINTER, Primitive
from ttrt.executor.host.llvm.writer import Register, Writer, exactly

Translation = Callable[[Writer, Instruction, list[Register]], Register]

INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("_false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "_true"),
)
"""Both in the order in which the generic form numbers them."""

LIBM = {
    **dict.fromkeys(("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil"), 1),
    **dict.fromkeys(("cos", "cosh", "erf", "erfc", "exp", "exp2", "expm1", "fabs", "floor"), 1),
    **dict.fromkeys(("log", "log10", "log1p", "log2", "nearbyint", "rint", "round"), 1),
    **dict.fromkeys(("sin", "sinh", "sqrt", "tan", "tanh", "trunc"), 1),
    **dict.fromkeys(("atan2", "copysign", "fmod", "pow"), 2),
    "fma": 3,
}
"""The maths functions that can be called, with the number of arguments of each."""

_IN_LIBM = {f"intr.{name}": name for name in LIBM} | {"intr.roundeven": "rint", "frem": "fmod"}


def _alike(operands: list[Register], count: int, *, floats: bool) -> Primitive:
    """The one type of all the operands."""
    type = exactly(count, operands)[0].scalar
    if type.is_float != floats:
        raise Error(f"it does not take {type}")
    for operand in operands:
        operand.expect(type)
    return type


def _plain(count: int, *, floats: bool) -> Translation:
    def translate(out: Writer, op: Instruction, operands: list[Register]) -> Register:
        type = _alike(operands, count, floats=floats)
        return out.value(type, f"{op.name} {type.ir} {', '.join(v.parts[0] for v in operands)}")

    return translate


def _intrinsic(count: int, *flags: str, floats: bool) -> Translation:
    def translate(out: Writer, op: Instruction, operands: list[Register]) -> Register:
        type = _alike(operands, count, floats=floats)
        name = f"llvm.{op.name.removeprefix('intr.')}.{'f' if floats else 'i'}{type.bits}"
        return out.call_external(name, type, *(operand.typed for operand in operands), *flags)

    return translate


def call_libm(out: Writer, name: str, operands: list[Register]) -> Register:
    """`name` is that of the function on doubles."""
    type = _alike(operands, LIBM[name], floats=True)
    symbol = f"{name}f" if type == F32 else name
    return out.call_external(symbol, type, *(operand.typed for operand in operands))


def _in_libm(out: Writer, op: Instruction, operands: list[Register]) -> Register:
    return call_libm(out, _IN_LIBM[op.name], operands)


def _shift(out: Writer, op: Instruction, operands: list[Register]) -> Register:
    """The amount wraps at the width, as it does on x86."""
    type = _alike(operands, 2, floats=False)
    amount = out.let(f"and {operands[1].typed}, {type.bits - 1}")
    return out.value(type, f"{op.name} {operands[0].typed}, {amount}")


def _divide(out: Writer, op: Instruction, operands: list[Register]) -> Register:
    """What would kill a native library with SIGFPE is a fault."""
    type = _alike(operands, 2, floats=False)
    dividend, divisor = operands
    defined = out.let(f"icmp ne {divisor.typed}, 0")
    if op.name.startswith("s"):
        not_lowest = out.let(f"icmp ne {dividend.typed}, {-(1 << type.bits - 1)}")
        not_minus_one = out.let(f"icmp ne {divisor.typed}, -1")
        fits = out.let(f"or i1 {not_lowest}, {not_minus_one}")
        defined = out.let(f"and i1 {defined}, {fits}")
    out.require(defined, Fault.DIVISION)
    return out.value(type, f"{op.name} {dividend.typed}, {divisor.parts[0]}")


def _compare(out: Writer, op: Instruction, operands: list[Register]) -> Register:
    floats, predicate = op.name == "fcmp", op.attributes["predicate"]
    _alike(operands, 2, floats=floats)
    if predicate not in (FLOAT_PREDICATES if floats else INTEGER_PREDICATES):
        raise Error("it has no such predicate")
    lhs, rhs = operands
    return out.value(I1, f"{op.name} {predicate.lstrip('_')} {lhs.typed}, {rhs.parts[0]}")


def _select(out: Writer, _: Instruction, operands: list[Register]) -> Register:
    condition, chosen, other = exactly(3, operands)
    choice = condition.expect(I1).typed
    pairs = zip(chosen.typed_parts(), other.expect(chosen.type).typed_parts(), strict=True)
    return Register(chosen.type, tuple(out.let(f"select {choice}, {a}, {b}") for a, b in pairs))


def _resize(out: Writer, source: Register, target: Primitive, widen: str) -> Register:
    if source.scalar.bits == target.bits:
        return Register(target, source.parts)
    how = widen if source.scalar.bits < target.bits else "trunc"
    return out.value(target, f"{how} {source.typed} to {target.ir}")


def as_index(out: Writer, value: Register, *, signed: bool) -> str:
    """An integer of any width, in 64 bits."""
    _alike([value], 1, floats=False)
    return _resize(out, value, POINTER, "sext" if signed else "zext").parts[0]


_CASTS: dict[str, Callable[[Primitive, Primitive], bool]] = {
    "bitcast": lambda old, new: old.bits == new.bits,
    "fpext": lambda old, new: old.is_float and new.is_float and old.bits < new.bits,
    "fptosi": lambda old, new: old.is_float and new.is_integer,
    "fptoui": lambda old, new: old.is_float and new.is_integer,
    "fptrunc": lambda old, new: old.is_float and new.is_float and old.bits > new.bits,
    "inttoptr": lambda old, new: old.is_integer and new == POINTER,
    "ptrtoint": lambda old, new: old == POINTER and new.is_integer,
    "sext": lambda old, new: old.is_integer and new.is_integer and old.bits < new.bits,
    "sitofp": lambda old, new: old.is_integer and new.is_float,
    "trunc": lambda old, new: old.is_integer and new.is_integer and old.bits > new.bits,
    "uitofp": lambda old, new: old.is_integer and new.is_float,
    "zext": lambda old, new: old.is_integer and new.is_integer and old.bits < new.bits,
}
"""Each cast, and the types that it can go between."""


def _cast(out: Writer, op: Instruction, operands: list[Register]) -> Register:
    (source,), target = exactly(1, operands), op.type
    if not isinstance(target, Primitive) or not _CASTS[op.name](source.scalar, target):
        raise Error(f"it cannot turn {source.scalar} into {target!s:.80}")
    if op.name in ("inttoptr", "ptrtoint"):
        return _resize(out, source, target, "zext")
    if op.name in ("fptosi", "fptoui"):  # Out of range, the result saturates.
        return out.call_external(f"llvm.{op.name}.sat.{target}.{source.type}", target, source.typed)
    return out.value(target, f"{op.name} {source.typed} to {target.ir}")


def _each(names: str, translation: Translation) -> dict[str, Translation]:
    return dict.fromkeys(names.split(), translation)


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(_CASTS, _cast),
    **dict.fromkeys(_IN_LIBM, _in_libm),
    **_each("add sub mul and or xor", _plain(2, floats=False)),
    **_each("fadd fsub fmul fdiv", _plain(2, floats=True)),
    **_each("fneg", _plain(1, floats=True)),
    **_each("shl lshr ashr", _shift),
    **_each("sdiv udiv srem urem", _divide),
    **_each("icmp fcmp", _compare),
    **_each("select", _select),
    **_each("intr.sqrt intr.fabs", _intrinsic(1, floats=True)),
    **_each("intr.maximum intr.minimum intr.maxnum intr.minnum", _intrinsic(2, floats=True)),
    **_each("intr.smax intr.smin intr.umax intr.umin", _intrinsic(2, floats=False)),
    **_each("intr.ctpop", _intrinsic(1, floats=False)),
    **_each("intr.abs intr.ctlz intr.cttz", _intrinsic(1, "i1 false", floats=False)),
}
