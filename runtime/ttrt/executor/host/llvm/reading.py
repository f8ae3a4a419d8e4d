"""Read the functions and globals of the LLVM dialect, in its custom or its generic form."""

import re
import struct
from functools import lru_cache
from typing import Any

from ttrt.errors import Error, UnsupportedError, abridged, located
from ttrt.executor.host.llvm.arithmetic import FLOAT_PREDICATES, INTEGER_PREDICATES
from ttrt.executor.host.llvm.guards import OFFSET_BITS
from ttrt.executor.host.llvm.records import BasicBlock, Function, Global, Instruction, Jump
from ttrt.executor.host.llvm.types import (
    F32,
    I1,
    POINTER,
    SCALARS,
    VOID,
    Array,
    Composite,
    Primitive,
    Type,
    member,
)
from ttrt.formats.mlir import syntax
from ttrt.formats.mlir.constants import dense_pattern
from ttrt.formats.mlir.scanner import COMMENT, STRING, Scanner, token
from ttrt.formats.mlir.values import NAME, unquoted

_TYPE_NAME = token(r"(?:!llvm\.)?(\w++)")
_LENGTH = token(r"<\s*+(\d{1,18}+)\s*+x")
_GLOBAL_HEAD = token(rf"([a-z_\s]*+)@(?:{NAME})\s*+\(")
_COMMENT_OR_LOCATION = re.compile(rf"({STRING})|{COMMENT}|\bloc\([^\n]*+")
_BEFORE_RESULT = re.compile(r"->|\bto\b")
_SYMBOL = re.compile(rf"@({NAME})")
_INDEX = re.compile(r"%[^,]*+|-?\d{1,18}+")
_VALUE = re.compile(r"%[\w$.-]++")
_VARIABLE_INDEX = -(2**31)  # How the generic form says that an index is an operand.


@lru_cache(maxsize=256)
def _parse_type(text: str) -> Type:
    scanner = Scanner(text, lambda _: f"the type {abridged(text.strip(), 60)}")
    type = _next_type(scanner, 0)
    if scanner.peek():
        raise scanner.expected("nothing more")
    return type


def _next_type(scanner: Scanner, depth: int) -> Type:
    scanner.require_depth(depth)
    name = scanner.require(_TYPE_NAME, "a type")[1]
    if name in SCALARS:
        return SCALARS[name]
    type: Type
    if name == "array":
        type = Array(int(scanner.require(_LENGTH, "a length")[1]), _next_type(scanner, depth + 1))
    elif name == "struct" and scanner.take("<") and scanner.take("("):
        type = Composite(tuple(_next_type(scanner, depth + 1) for _ in scanner.each(")")))
        if not all(each.size for each in type.types):
            raise scanner.error("a member is empty")
    else:
        raise UnsupportedError(
            f"ttrt does not run code with the type {abridged(scanner.text.strip(), 60)}"
        )
    scanner.expect(">")
    if type.size >> OFFSET_BITS:
        raise scanner.error("it is larger than any buffer")
    return type


def _type(parsed: object) -> Type:
    return _parse_type(str(parsed))


def read_function(module: syntax.Module, name: str) -> Function:
    op = module.host_symbols[name]
    with located(abridged(name)):
        blocks = [
            BasicBlock(
                block.label,
                [(argument.name, _type(argument.type)) for argument in block.arguments],
                [_instruction(module, each) for each in block.operations],
            )
            for block in op.regions[0].blocks
        ]
        return Function(name, _result_type(op.attributes.get("function_type")), blocks)


def _result_type(signature: object) -> Type:
    if isinstance(signature, syntax.FunctionType) and len(signature.results) < 2:
        return _type(signature.results[0]) if signature.results else VOID
    if not isinstance(signature, syntax.Attribute) or signature.name != "!llvm.func":
        raise Error("it has no function type")
    if signature.text.startswith("void"):
        return VOID
    return _next_type(Scanner(signature.text, lambda _: "its type"), 0)


def _instruction(module: syntax.Module, op: syntax.Operation) -> Instruction:
    with located(f"line {op.line}, {abridged(op.name)}"):
        if op.dialect != "llvm" or op.regions or len(op.results) > 1:
            raise UnsupportedError("ttrt does not run this op")
        name, result = op.name.removeprefix("llvm."), next(iter(op.results), None)
        instruction = Instruction(name, op.line, result, operands=op.operands)
        if op.custom is None:
            _fill_from_generic(instruction, op)
        else:
            _fill_from_custom(instruction, op, module)
        return instruction


def _fill_from_generic(into: Instruction, op: syntax.Operation) -> None:
    attributes = op.attributes
    if op.result_types:
        into.type = _type(op.result_types[0])
    match into.name:
        case "mlir.constant":
            into.attributes["bits"] = _bits(attributes.get("value"), into.type)
        case "mlir.addressof" | "call":
            into.attributes["symbol"] = str(attributes.get("global_name", attributes.get("callee")))
        case "icmp" | "fcmp":
            names = dict(enumerate(INTEGER_PREDICATES if into.name == "icmp" else FLOAT_PREDICATES))
            into.attributes["predicate"] = names.get(*_integers([attributes.get("predicate")]))
        case "extractvalue" | "insertvalue":
            into.attributes["position"] = _integers(attributes.get("position"))
        case "getelementptr":
            indices = _integers(attributes.get("rawConstantIndices"))
            into.attributes["indices"] = [None if i == _VARIABLE_INDEX else i for i in indices]
            into.attributes["element"] = _type(attributes.get("elem_type"))
        case "br":
            _split_jumps(into, op, [0, len(op.operands)])
        case "cond_br":
            _split_jumps(into, op, _integers(attributes.get("operandSegmentSizes")))


def _integers(values: Any) -> list[int]:
    if not isinstance(values, list) or not all(type(v) is int and abs(v) < 2**63 for v in values):
        raise Error("an attribute is missing, or is not of integers")
    return values


def _split_jumps(into: Instruction, op: syntax.Operation, counts: list[int]) -> None:
    """`counts` are those of the op's own operands, and then of each jump's arguments."""
    if len(counts) != 1 + len(op.successors) or min(counts) < 0 or sum(counts) != len(op.operands):
        raise Error("its operands do not match its successors")
    start = counts[0]
    into.operands = op.operands[:start]
    for label, count in zip(op.successors, counts[1:], strict=True):
        into.jumps.append(Jump(label, op.operands[start : start + count]))
        start += count


def _fill_from_custom(into: Instruction, op: syntax.Operation, module: syntax.Module) -> None:
    text = _COMMENT_OR_LOCATION.sub(r"\1", op.custom or "")
    if op.successors:
        _split_jumps(into, op, [len(_VALUE.findall(part)) for part in text.split("^")])
        return
    head, _, types = text.rpartition(":")
    result = _BEFORE_RESULT.split(types)[-1]
    in_brackets = _INDEX.findall(head.partition("[")[2].partition("]")[0])
    indices = [None if index.startswith("%") else int(index) for index in in_brackets]
    match into.name:
        case "mlir.constant":
            cursor = module.cursor(op)
            cursor.expect("(")
            into.attributes["bits"] = _bits(cursor.value(), _parse_type(result))
        case "mlir.addressof" | "call":
            symbol = _SYMBOL.search(head)
            into.attributes["symbol"] = unquoted(symbol[1]) if symbol else "a pointer"
        case "icmp" | "fcmp":
            into.attributes["predicate"], result = "".join(head.split('"')[1:2]), I1.name
        case "select":
            result = result.partition(",")[2]
        case "getelementptr":
            element = _parse_type(result.partition(",")[2])
            into.attributes, result = {"indices": indices, "element": element}, POINTER.name
        case "insertvalue":  # The container comes second here, and first in the generic form.
            into.attributes["position"], into.operands = _integers(indices), op.operands[::-1]
        case "extractvalue":
            into.attributes["position"], into.type = _integers(indices), _parse_type(result)
            for index in into.attributes["position"]:
                into.type = member(into.type, index).type
            return
    if op.results:
        into.type = _parse_type(result)


def _bits(value: object, type: Type) -> int:
    if isinstance(type, Primitive) and type.is_integer and isinstance(value, int):
        return value % (1 << type.bits)
    if isinstance(type, Primitive) and type.is_float and isinstance(value, float):
        try:
            return int.from_bytes(struct.pack("<f" if type == F32 else "<d", value), "little")
        except OverflowError:
            raise Error(f"{value} does not fit in {type}") from None
    raise UnsupportedError(f"its value is not a number of type {type!s:.60}")


def read_global(module: syntax.Module, name: str) -> Global:
    op = module.host_symbols[name]
    with located(f"line {op.line}, the global {abridged(name)}"):
        if op.custom is None:
            is_constant, value = "constant" in op.attributes, op.attributes.get("value")
            type = _type(op.attributes.get("global_type"))
        else:
            cursor = module.cursor(op)
            is_constant = "constant" in cursor.require(_GLOBAL_HEAD, "its name")[1].split()
            value = cursor.value()
            type = _parse_type(_COMMENT_OR_LOCATION.sub(r"\1", op.custom).rpartition(":")[2])
        if not is_constant:
            raise UnsupportedError("it is a variable, and only constants are supported")
        if not isinstance(value, syntax.Dense):
            return Global(type.size, _bits(value, type).to_bytes(type.size, "little"))
        pattern, repeats = dense_pattern(value)
        if len(pattern) * repeats != type.size:
            raise Error("its value does not have the size of its type")
        return Global(type.size, pattern)
